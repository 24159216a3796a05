"""Open a file, a folder, a pattern or a data frame. The content says what the format is."""

import glob
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from fairsid.data.reading.formats.delimited import open_delimited
from fairsid.data.reading.formats.feed import feed_as_json
from fairsid.data.reading.formats.files import first_bytes, unpack
from fairsid.data.reading.formats.layouts import apply_layout
from fairsid.data.reading.formats.nested import flat_table
from fairsid.data.reading.formats.parts import files_matching, join_parts, partition_folders
from fairsid.data.reading.formats.query import queried
from fairsid.data.reading.formats.records import looks_like_json, open_json
from fairsid.data.reading.formats.text import as_utf8
from fairsid.data.reading.formats.workbook import workbook_as_csv
from fairsid.data.reading.reading import Reading, literals
from fairsid.data.reading.table import Table, unreadable
from fairsid.errors import InputError

if TYPE_CHECKING:
    import pandas
    import pyarrow

type Source = Path | pandas.DataFrame | pyarrow.Table

MAX_COLUMNS = 5_000
_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MARKUP = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*<(\?xml|rss|feed|!doctype|html)", re.I)


def open_table(reading: Reading, kind: str, source: Source) -> Table:
    try:
        is_path = isinstance(source, str | os.PathLike)
        table = (
            _open(reading, kind, Path(source)) if is_path else _open_frame(reading, kind, source)
        )
    except PermissionError:
        raise InputError(f"The {kind} file {source} may not be read. Check its owner.") from None
    if setting := reading.settings.given(kind, "query"):
        table = queried(table, setting)
    if len(table.columns) > MAX_COLUMNS:
        raise InputError(
            f"{table.name} has more columns than the limit of {MAX_COLUMNS:,}.\n"
            "Leave out those that are not needed."
        )
    apply_layout(table)
    reading.tables[kind] = table
    return table


def _open(reading: Reading, kind: str, path: Path) -> Table:
    if path.is_dir():
        return _open_parquet(reading, kind, path.resolve().name, _parquet_parts(path))
    folders = {part: partition_folders(path, part) for part in files_matching(path)}
    if not folders and not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"The {kind} file {path} {problem}. Check the path.")
    files = [
        (name, plain, folders.get(part, []))
        for number, part in enumerate(folders or [path])
        for name, plain in unpack(part, reading.scratch / f"{kind}{number}").items()
    ]
    parts = ((_open_file(reading, kind, name, plain), within) for name, plain, within in files)
    return join_parts(reading, kind, parts) if folders or files[1:] else next(parts)[0]


def _open_file(reading: Reading, kind: str, name: str, path: Path) -> Table:
    if first_bytes(path) == _PARQUET:
        return _open_parquet(reading, kind, name, [path])
    if first_bytes(path) in _WORKBOOKS:
        path = workbook_as_csv(reading, kind, name, path)
    elif _MARKUP.match(first_bytes(path, 100).replace(b"\0", b"")):
        path = feed_as_json(name, path)
    path = as_utf8(reading, kind, name, path)
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 1))
        if file.read() != b"\n":
            reading.summary.open_ended = sorted({kind, *reading.summary.open_ended})
    opener = open_json if looks_like_json(path, name) else open_delimited
    return opener(reading, kind, name, path)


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
    return flat_table(Table(reading, kind, name, [], scan))


def _open_frame(reading: Reading, kind: str, frame: Any) -> Table:
    name = f"The {kind} frame"
    if hasattr(frame, "reset_index"):  # A named pandas index is a column in all but name.
        levels = [level for level in frame.index.names if level and level not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
    try:
        reading.db.register(f"{kind}_frame", frame)
    except duckdb.Error as error:
        raise unreadable(reading, name, error) from None
    return flat_table(Table(reading, kind, name, [], f"{kind}_frame"))
