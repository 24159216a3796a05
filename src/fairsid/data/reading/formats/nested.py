"""Records within records as dotted columns, and a log's list of items as a row for each."""

from collections.abc import Iterator
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType

from fairsid.data.reading.fields.columns import matching, nested_matching
from fairsid.data.reading.fields.roles import ITEM, ITEM_LISTS
from fairsid.data.reading.reading import LOGS
from fairsid.data.reading.table import Table, distinct_names, positional, unreadable

# A record that is deeper, or has more keys, is a document and stays in one cell.
MAX_DEPTH, MAX_FIELDS = 8, 100
Column = tuple[str, str, DuckDBPyType]  # Its name, its SQL and its type.


def flat_table(table: Table) -> Table:
    """Fill in the columns of a table whose scan has names and types of its own."""
    try:
        source = table.reading.db.sql(f"FROM {table.scan}")
    except duckdb.Error as error:
        raise unreadable(table.reading, table.name, error) from None
    cells, names = positional(len(source.columns)), map(str.strip, source.columns)
    scan = f"{table.scan} AS source({', '.join(cells)})"
    columns = [leaf for c in zip(names, cells, source.types, strict=True) for leaf in _leaves(*c)]
    while lists := [column for column in columns if _lists_items(table, column)]:
        name, sql, kind = columns.pop(columns.index(lists[0]))
        element = f"element{len(scan)}"
        # A record with no items may still tell who an anonymous user is.
        scan = f"(SELECT *, unnest(if(len({sql}) > 0, {sql}, [NULL])) AS {element} FROM {scan})"
        columns += _leaves(name, element, kind.child)
        table.lines = None
    table.columns = distinct_names([name for name, _, _ in columns])
    table.types = {name: str(c[2]) for name, c in zip(table.columns, columns, strict=True)}
    table.scan = (
        f"(SELECT {', '.join(f'{c[1]} AS c{n}' for n, c in enumerate(columns))} FROM {scan})"
    )
    return table


def _leaves(name: str, sql: str, kind: DuckDBPyType) -> Iterator[Column]:
    if kind.id == "struct" and len(kind.children) <= MAX_FIELDS and name.count(".") < MAX_DEPTH:
        fields: list[tuple[str, Any]] = kind.children
        for place, (key, child) in enumerate(fields, 1):
            yield from _leaves(f"{name}.{key}", f"struct_extract_at({sql}, {place})", child)
    else:
        yield name, sql, kind


def _lists_items(table: Table, column: Column) -> bool:
    name, sql, kind = column
    if kind.id != "list" or table.kind not in LOGS:
        return False
    inner = list(_leaves(name, sql, kind.child))
    names = [name for name, _, _ in inner]
    if named := table.reading.settings.item_column:
        return any(f"{named}.".lower().startswith(f"{name}.".lower()) for name in names)
    found = matching(names, ITEM.pattern) or nested_matching(names, f"{ITEM.pattern}|{ITEM_LISTS}")
    return bool(found) or any(_lists_items(table, c) for c in inner)
