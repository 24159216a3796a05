"""Open a file, a folder, a pattern or a data frame. The content says what the format is."""

import glob
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import duckdb

from fairsid.data.reading.formats.delimited import open_delimited
from fairsid.data.reading.formats.files import first_bytes, unpack
from fairsid.data.reading.formats.json_lines import looks_like_json, open_json
from fairsid.data.reading.formats.parts import files_matching, join_parts
from fairsid.data.reading.formats.text import as_utf8
from fairsid.data.reading.formats.workbook import workbook_as_csv
from fairsid.data.reading.reading import Reading, literals
from fairsid.data.reading.table import Table, distinct_names, positional, unreadable
from fairsid.errors import InputError

if TYPE_CHECKING:
    import pandas
    import pyarrow

Source: TypeAlias = "Path | pandas.DataFrame | pyarrow.Table"

_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(reading: Reading, kind: str, source: Source) -> Table:
    table = _open(reading, kind, source)
    reading.tables[kind] = table.columns
    return table


def _open(reading: Reading, kind: str, source: Source) -> Table:
    if not isinstance(source, str | os.PathLike):
        return _open_frame(reading, kind, source)
    path = Path(source)
    try:
        if files_matching(path):
            return join_parts(reading, kind, path, _open)
        if path.is_dir():
            return _open_parquet(reading, kind, path.resolve().name, _parquet_parts(path))
        if not path.is_file():
            problem = "is not a regular file" if path.exists() else "does not exist"
            raise InputError(f"The {kind} file {path} {problem}. Check the path.")
        plain = unpack(path, reading.scratch / kind)
    except PermissionError:
        raise InputError(f"The {kind} file {path} may not be read. Check its owner.") from None
    if first_bytes(plain) == _PARQUET:
        return _open_parquet(reading, kind, path.name, [plain])
    if first_bytes(plain) in _WORKBOOKS:
        plain = workbook_as_csv(reading, kind, path.name, plain)
    text = as_utf8(reading, kind, path.name, plain)
    if not text.content.endswith(b"\n"):
        reading.open_ended.add(kind)
    opener = open_json if looks_like_json(text.path) else open_delimited
    return opener(reading, kind, path.name, text)


def _parquet_parts(folder: Path) -> list[Path]:
    """The files of a data set, without the markers and checksums that Spark leaves."""
    parts = [
        path
        for path in sorted(folder.rglob("*"))
        if not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
        and path.is_file()
        and (path.suffix.lower() == ".parquet" or first_bytes(path) == _PARQUET)
    ]
    if not parts:
        raise InputError(f"{folder} is a folder with no Parquet files. Name a file instead.")
    return [path.resolve() for path in parts]


def _open_parquet(reading: Reading, kind: str, name: str, parts: list[Path]) -> Table:
    paths = literals(glob.escape(str(part)) for part in parts)
    # Folders such as type=view hold a column; as text, so that 0042 stays 0042.
    scan = f"read_parquet({paths}, union_by_name = true, hive_types_autocast = false)"
    return _typed_table(reading, kind, name, scan)


def _open_frame(reading: Reading, kind: str, frame: Any) -> Table:
    name = f"The {kind} frame"
    if hasattr(frame, "reset_index"):  # A named pandas index is a column in all but name.
        levels = [level for level in frame.index.names if level and level not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
    try:
        reading.db.register(f"{kind}_frame", frame)
    except duckdb.Error as error:
        raise unreadable(reading, name, error) from None
    return _typed_table(reading, kind, name, f"{kind}_frame")


def _typed_table(reading: Reading, kind: str, name: str, scan: str) -> Table:
    try:
        described = reading.rows(f"DESCRIBE FROM {scan}")
    except duckdb.Error as error:
        raise unreadable(reading, name, error) from None
    columns = distinct_names([row[0].strip() for row in described])
    types = {column: row[1] for column, row in zip(columns, described, strict=True)}
    scan = f"{scan} AS source({', '.join(positional(len(columns)))})"
    return Table(reading, kind, name, columns, scan, types)
