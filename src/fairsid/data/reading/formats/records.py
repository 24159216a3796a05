"""JSON Lines, or one JSON array of records."""

import json
import re
from pathlib import Path
from typing import Any

import duckdb

from fairsid.data.reading.fields.cells import MAX_NESTING
from fairsid.data.reading.formats.files import first_bytes
from fairsid.data.reading.formats.nested import MAX_DEPTH, MAX_FIELDS, flat_table
from fairsid.data.reading.formats.text import refuse_long_lines
from fairsid.data.reading.reading import LOGS, Reading, literal
from fairsid.data.reading.table import Table, unreadable
from fairsid.errors import InputError

_RECORDS_SEARCHED_FOR_KEYS = 100_000


class JsonTable(Table):
    def load(self, target: str, *selections: str) -> None:
        # DuckDB gives a line that is not a record as a row of nulls.
        empty = " AND ".join(f"{c} ISNULL" for c in set(re.findall(r"\bc\d+\b", selections[0])))
        super().load(target, f"{empty} AS malformed, {selections[0]}", *selections[1:])
        [(self.malformed, row)] = self.reading.rows(
            f"SELECT count(*), min(rowid) FROM {target} WHERE malformed"
        )
        if self.malformed:
            self.first_malformed = f"{self.locate(row, None)}: not a JSON record like the others."
        self.reading.rows(f"ALTER TABLE {target} DROP malformed")


def looks_like_json(path: Path, name: str) -> bool:
    """True if the first line, comments and code fences aside, starts a record or an array."""
    start = re.sub(rb"(?m)^(//|#|```).*", b"", first_bytes(path, 4096))
    if re.match(rb"[\s\[]*\{\s*u?'", start):
        raise InputError(
            f"{name} is not JSON: its keys have single quotes, as Python prints them.\n"
            "Read each line with ast.literal_eval, and write it with json.dumps."
        )
    return re.match(rb'\s*(\{\s*["}]|\[\s*[{\]])', start) is not None


def open_json(reading: Reading, kind: str, name: str, path: Path) -> Table:
    start = first_bytes(path, 4096).lstrip()
    if start.startswith(b"["):
        options, lines = "format = 'array'", None
    elif start.startswith(b"{\n"):
        options, lines = "format = 'unstructured'", None
    else:
        options, lines = "format = 'newline_delimited', ignore_errors = true", path
        refuse_long_lines(path, name)
    source = f"{literal(path)}, {options}, compression = 'uncompressed', hive_partitioning = false"
    limit = "" if kind == "items" else f"LIMIT {_RECORDS_SEARCHED_FOR_KEYS}"
    try:
        shapes = reading.rows(
            f"SELECT DISTINCT json_structure(json) FROM (FROM read_json_objects({source}) {limit}) "
            "WHERE starts_with(json, '{')"
        )
        fields = _fields([json.loads(shape) for (shape,) in shapes], MAX_DEPTH, kind in LOGS)
    except RecursionError:
        raise InputError(
            f"{name} is nested deeper than the limit of {MAX_NESTING} levels."
        ) from None
    except duckdb.Error as error:
        raise unreadable(reading, name, error) from None
    if not fields:
        raise InputError(
            f'{name} holds no JSON records. Write one a line, such as {{"item_id": "0042"}}.'
        )
    types = ", ".join(f"{literal(key)}: {literal(sql)}" for key, sql in fields.items())
    scan = f"read_json({source}, columns = {{{types}}}, case_insensitive_keys = true)"
    return flat_table(JsonTable(reading, kind, name, [], scan, lines=lines))


def _fields(records: list[dict[str, Any]], depth: int, lists: bool) -> dict[str, str]:
    """The type of each key of these records. Every plain value is text, so that ids stay whole."""
    found: dict[str, list[tuple[str, Any]]] = {}
    for key, shape in (pair for record in records for pair in record.items() if pair[0]):
        found.setdefault(key.lower(), []).append((key, shape))
    return {
        min(key for key, _ in pairs): _type([shape for _, shape in pairs], depth - 1, lists)
        for _, pairs in sorted(found.items())
    }


def _type(shapes: list[Any], depth: int, lists: bool) -> str:
    shapes = [shape for shape in shapes if shape not in ("NULL", "JSON", ["NULL"])]
    kinds = set(map(type, shapes)) if depth else set()
    if kinds == {list} and lists:
        return _type([element for (element,) in shapes], depth - 1, lists) + "[]"
    if kinds == {dict} and 0 < len(fields := _fields(shapes, depth, lists)) <= MAX_FIELDS:
        return str(duckdb.struct_type({key: duckdb.sqltype(sql) for key, sql in fields.items()}))
    return "VARCHAR"
