"""JSON Lines, or one JSON array of records."""

import re
from pathlib import Path

import duckdb

from fairsid.data.reading.formats.files import first_bytes
from fairsid.data.reading.formats.text import Text
from fairsid.data.reading.reading import Reading, literal
from fairsid.data.reading.table import Table, positional, unreadable
from fairsid.errors import InputError

_RECORDS_SEARCHED_FOR_KEYS = 100_000


class JsonTable(Table):
    def load(self, target: str, *selections: str) -> None:
        # DuckDB gives a line that is not a record as a row of nulls.
        empty = f"coalesce({', '.join(positional(len(self.columns)))}) IS NULL"
        super().load(target, f"{selections[0]}, {empty} AS malformed", *selections[1:])
        [(self.malformed, row)] = self.reading.rows(
            f"SELECT count(*), min(rowid) FROM {target} WHERE malformed"
        )
        if self.malformed:
            self.first_malformed = f"{self.locate(row, None)}: not a JSON record."
        self.reading.rows(f"ALTER TABLE {target} DROP malformed")


def looks_like_json(path: Path) -> bool:
    """True if the first line, comments and code fences aside, starts a record or an array."""
    start = re.sub(rb"(?m)^(//|#|```).*", b"", first_bytes(path, 4096))
    return re.match(rb'\s*(\{\s*["}]|\[\s*[{\]])', start) is not None


def open_json(reading: Reading, kind: str, name: str, text: Text) -> Table:
    path = text.path
    start = first_bytes(path, 4096).lstrip()
    if start.startswith(b"["):
        options, lines = "format = 'array'", None
    elif start.startswith(b"{\n"):
        options, lines = "format = 'unstructured'", None
    else:
        options, lines = "format = 'newline_delimited', ignore_errors = true", path
        text.refuse_long_lines(name)
    source = f"{literal(path)}, {options}, compression = 'uncompressed', hive_partitioning = false"
    limit = "" if kind == "items" else f"LIMIT {_RECORDS_SEARCHED_FOR_KEYS}"
    try:
        keys = reading.rows(
            "SELECT min(key) AS key FROM (SELECT unnest(json_keys(json)) AS key "
            f"FROM (FROM read_json_objects({source}) {limit})) "
            "WHERE key <> '' GROUP BY lower(key) ORDER BY key"
        )
    except duckdb.Error as error:
        raise unreadable(reading, name, error) from None
    columns = [key for (key,) in keys]
    if not columns:
        raise InputError(
            f'{name} holds no JSON records. Write one a line, such as {{"item_id": "0042"}}.'
        )
    types = ", ".join(f"{literal(column)}: 'VARCHAR'" for column in columns)
    scan = (
        f"read_json({source}, columns = {{{types}}}, case_insensitive_keys = true) "
        f"AS records({', '.join(positional(len(columns)))})"
    )
    return JsonTable(reading, kind, name, columns, scan, lines=lines)
