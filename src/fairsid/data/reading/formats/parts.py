"""Several files, such as those of a pattern or of a zip archive, read as one table."""

import glob
from collections.abc import Iterable
from pathlib import Path

from fairsid.data.names import fold
from fairsid.data.reading.fields.ids import without_point_zero
from fairsid.data.reading.formats.records import JsonTable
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


def join_parts(reading: Reading, kind: str, parts: Iterable[tuple[Table, list[str]]]) -> Table:
    """Each comes with its partition folders, and may have its own format and order of columns."""
    joined, first = Table(reading, kind, "", [], f"{kind}_parts"), ""
    reading.rows(f"CREATE TABLE {joined.scan} (filler BOOLEAN)")
    for table, folders in parts:
        cells = {name: literal(value) for name, value in (f.split("=", 1) for f in folders)}
        # One file may have been through a data frame, and the others not.
        cells |= {
            n: without_point_zero(reading, "part", table.raw(n)) for n in table.load_as_text("part")
        }
        differs = sorted(map(fold, cells)) != sorted(map(fold, joined.columns))
        if first and differs and not isinstance(table, JsonTable):  # JSON omits empty keys.
            raise InputError(
                f"{table.name} has the columns {quoted(cells, 30)}, but {first} has "
                f"{quoted(joined.columns, 30)}.\nExport them alike, or name only files that are."
            )
        known, chosen = {fold(name): name for name in joined.columns}, []
        for name, sql in cells.items():
            name = name if name in joined.columns else known.get(fold(name), name)
            if name not in joined.columns:
                joined.columns.append(name)
                reading.rows(f"ALTER TABLE {joined.scan} ADD {joined.raw(name)} VARCHAR")
            chosen.append(f"{sql} AS {joined.raw(name)}")
        reading.rows(f"INSERT INTO {joined.scan} BY NAME SELECT {', '.join(chosen)} FROM part")
        joined.name, first = (
            f"{first} to {table.name}" if first else table.name,
            first or table.name,
        )
        if table.malformed and not joined.malformed:
            joined.first_malformed = table.first_malformed
        joined.malformed += table.malformed
    return joined


def _base(pattern: Path) -> Path:
    return next(folder for folder in pattern.absolute().parents if folder.is_dir())
