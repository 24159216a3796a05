"""The files that a pattern such as `exports/events-*.csv` names, read as one table."""

import glob
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fairsid.data.names import fold
from fairsid.data.reading.fields.ids import without_point_zero
from fairsid.data.reading.reading import Reading, literal, quoted
from fairsid.data.reading.table import Table
from fairsid.errors import InputError


def files_matching(pattern: Path) -> list[Path]:
    """In the order of their names. Nothing, if the path exists or is no pattern."""
    if pattern.exists():
        return []
    base = _base(pattern)
    names = glob.glob(str(pattern.absolute().relative_to(base)), root_dir=base, recursive=True)  # noqa: PTH207
    return [base / name for name in sorted(names) if (base / name).is_file()]


def partition_folders(pattern: Path, part: Path) -> list[str]:
    """Those such as `type=view` that a wildcard stands for. Each holds a column."""
    return [name for name in part.parent.relative_to(_base(pattern)).parts if "=" in name]


def join_parts(
    reading: Reading, kind: str, pattern: Path, open_one: Callable[[Reading, str, Path], Table]
) -> Table:
    """Each may have its own format and order of columns."""
    parts = files_matching(pattern)
    joined = Table(reading, kind, f"{parts[0].name} to {parts[-1].name}", [], f"{kind}_parts")
    for number, path in enumerate(parts):
        (scratch := reading.scratch / f"{kind}-{number}").mkdir()
        table = open_one(replace(reading, scratch=scratch), kind, path)
        folders = (name.split("=", 1) for name in partition_folders(pattern, path))
        cells = {name: literal(value) for name, value in folders}
        # One file may have been through a data frame, and the others not.
        cells |= {
            n: without_point_zero(reading, "part", table.raw(n)) for n in table.load_as_text("part")
        }
        joined.columns = joined.columns or list(cells)
        if sorted(map(fold, cells)) != sorted(map(fold, joined.columns)):
            raise InputError(
                f"{path.name} has the columns {quoted(cells, 30)}, but {parts[0].name} has "
                f"{quoted(joined.columns, 30)}.\nExport them alike, or narrow the pattern."
            )
        by_name = {fold(name): sql for name, sql in cells.items()}
        chosen = ", ".join(f"{by_name[fold(n)]} AS {joined.raw(n)}" for n in joined.columns)
        start = f"INSERT INTO {joined.scan}" if number else f"CREATE TABLE {joined.scan} AS"
        reading.rows(f"{start} SELECT {chosen} FROM part ORDER BY rowid")
        if table.malformed and not joined.malformed:
            joined.first_malformed = table.first_malformed
        joined.malformed += table.malformed
    return joined


def _base(pattern: Path) -> Path:
    return next(folder for folder in pattern.absolute().parents if folder.is_dir())
