"""Records within records as dotted columns, and a log's list of items as a row for each."""

from collections.abc import Iterator
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType

from fairsid.data.reading.fields.columns import by_key, matching, nested_matching, spelled
from fairsid.data.reading.fields.roles import ITEM, ITEM_LISTS, TITLE
from fairsid.data.reading.reading import LOGS, quoted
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
    roots = zip(names, cells, source.types, strict=True)
    columns = newest = [leaf for root in roots for leaf in _leaves(table, *root)]
    while table.kind in LOGS and (lists := _item_lists(table, newest, newest is not columns)):
        if lists[1:]:
            table.reading.questions.append(
                f"{table.name}: more than one list holds items: {quoted(c[0] for c in lists)}.\n"
                "Set data.item_column to the path of the right ids, such as items.item_id."
            )
        name, sql, kind = lists[0]
        element = f"element{len(scan)}"
        # A record with no items may still tell who an anonymous user is.
        scan = f"(SELECT *, unnest(if(len({sql}) > 0, {sql}, [NULL])) AS {element} FROM {scan})"
        newest = list(_leaves(table, name, element, kind.child))
        columns = [column for column in columns if column is not lists[0]] + newest
        table.lines = None
    table.columns = distinct_names([name for name, _, _ in columns])
    table.types = {name: str(c[2]) for name, c in zip(table.columns, columns, strict=True)}
    table.scan = (
        f"(SELECT {', '.join(f'{c[1]} AS c{n}' for n, c in enumerate(columns))} FROM {scan})"
    )
    return table


def _leaves(table: Table, name: str, sql: str, kind: DuckDBPyType) -> Iterator[Column]:
    settings = table.reading.settings
    named = map(spelled, [settings.title_column or "title", *settings.text_columns])
    is_text = matching([name], "|".join([TITLE.pattern, *named])) or name.count(".") >= MAX_DEPTH
    if kind.id == "struct" and len(kind.children) <= MAX_FIELDS and not is_text:
        fields: list[tuple[str, Any]] = kind.children
        for place, (key, child) in enumerate(fields, 1):
            yield from _leaves(table, f"{name}.{key}", f"struct_extract_at({sql}, {place})", child)
    else:
        yield name, sql, kind


def _item_lists(table: Table, columns: list[Column], in_list: bool = True) -> list[Column]:
    """The lists that lead to the item. Beside the item itself, a list only names related ones."""
    lists = [column for column in columns if column[2].id == "list"]
    if named := table.reading.settings.item_column:
        return [
            column for column in lists if f"{named}.".lower().startswith(f"{column[0]}.".lower())
        ]
    plain = [name for name, _, kind in columns if kind.id != "list"]
    if (by_key if in_list else matching)(plain, ITEM.pattern):
        return []
    return [column for column in lists if _holds_items(table, *column)]


def _holds_items(table: Table, name: str, sql: str, kind: DuckDBPyType) -> bool:
    inner = list(_leaves(table, name, sql, kind.child))
    codes = "|".join([*ITEM.spellings[:-1], ITEM_LISTS])
    return bool(nested_matching([c[0] for c in inner], codes) or _item_lists(table, inner))
