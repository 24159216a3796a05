"""The clean tables, taken out of the database as Arrow."""

import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from fairsid.data.event_types import type_name
from fairsid.data.names import AS_LIST
from fairsid.data.reading.fields.cells import clean, prose, typed, values_of
from fairsid.data.reading.fields.columns import matching
from fairsid.data.reading.fields.ids import is_placeholder
from fairsid.data.reading.reading import Reading
from fairsid.data.reading.settings import DataSettings
from fairsid.data.reading.tables.attributes import descriptive_columns, served_name
from fairsid.data.reading.tables.catalogue import Catalogue

# In other columns, a comma is part of the value.
_LISTS = ".*(genres?|tags?|categories|keywords|labels|topics|collections|colou?rs|sizes)"
_MAX_LIST_LENGTH = 500  # Characters, on average. Longer cells are paragraphs.


def events_table(reading: Reading) -> pa.Table:
    columns, found = ["user_id", "item_id", "time"], reading.columns.get("events", {})
    if "quantity" in found:
        amount = "number(quantity)"
        columns.append(
            f"CASE WHEN {amount} BETWEEN 1e-9 AND 1e9 THEN {amount}::FLOAT END AS quantity"
        )
    if reading.summary.event_types:
        columns.append("type")
    table = _in_time_order(reading, "events", columns)
    if not reading.summary.event_types:
        return table
    # A log has few types, so each is named once. The rarest of very many get no name.
    written, known = pc.unique(table["type"]), set(map(type_name, reading.summary.event_types))
    names = [type_name(spelling or "") for spelling in written.to_pylist()]
    named = pa.array([name if name in known else None for name in names], pa.string())
    return table.set_column(
        len(columns) - 1, "type", named.take(pc.index_in(table["type"], written))
    )


def impressions_table(reading: Reading) -> pa.Table:
    outcomes, contexts = reading.summary.outcomes, reading.summary.contexts
    columns = ["group_id", "user_id", "item_id", "position::INTEGER", "time"]
    columns += [f"outcome{n}" for n in range(len(outcomes))]
    columns += [f"context{n}" for n in range(len(contexts))]
    table = _in_time_order(reading, "impressions", columns)
    names = ["request_id", "user_id", "item_id", "position", "time", *outcomes, *contexts]
    return table.rename_columns(names)


def items_table(reading: Reading, catalogue: Catalogue) -> pa.Table:
    logged = " UNION ".join(f"SELECT item_id FROM {log}_items" for log in reading.logs)
    query = f"FROM items FULL JOIN ({logged}) USING (item_id)"
    # It is for filters only: that an item has a price here tells that it will have events.
    if not reading.summary.price and "price" in reading.columns.get("events", {}):
        catalogue = replace(catalogue, columns=[*catalogue.columns, "price"])
        query += f""" LEFT JOIN (
            SELECT item_id, arg_max(price, (time, price)) AS a{len(catalogue.columns) - 1}
            FROM events WHERE NOT {is_placeholder("price")} GROUP BY 1) USING (item_id)"""
    rows = reading.db.sql(f"{query} ORDER BY item_id").to_arrow_table()
    cells = {name: _cleaned(rows[catalogue.sql(name)]) for name in catalogue.columns}
    titles = cells.pop(catalogue.title) if catalogue.title else [None] * len(rows)
    columns = {"item_id": rows["item_id"], "title": pa.array(titles, pa.string())}
    if catalogue.vector_size:
        columns["vector"] = rows["vector"].cast(pa.list_(pa.float32(), catalogue.vector_size))
    for name, column in cells.items():
        own_name, values = served_name(name), typed(column)
        while own_name in columns:
            own_name += "_"
        columns[own_name] = pa.array(values or column, None if values else pa.string())
        if lists := _lists(name, rows[catalogue.sql(name)], bool(values)):
            columns[own_name + AS_LIST] = lists
    table = pa.table(columns)
    return table.add_column(2, "text", item_texts(table, reading.settings))


def item_texts(items: pa.Table, settings: DataSettings) -> pa.Array:
    """What an encoder reads of each item."""
    names = "item_id", "title", *text_columns(items, settings)
    rows = zip(*(items[name].to_pylist() for name in names), strict=True)
    return pa.array([_text(*row) for row in rows], pa.string())


def text_columns(items: pa.Table, settings: DataSettings) -> list[str]:
    names = [field.name for field in items.schema if field.type == pa.string()]
    others = [name for name in names if name not in ("item_id", "title", "text")]
    return descriptive_columns(others, settings.text_columns)


def rejections_table(reading: Reading) -> pa.Table:
    return reading.db.sql(
        "SELECT user_id, item_id, bool_or(barred) AS barred FROM rejections "
        "GROUP BY ALL ORDER BY ALL"
    ).to_arrow_table()


def _lists(name: str, column: pa.ChunkedArray, is_typed: bool) -> pa.Array | None:
    """Each cell's values, if the column holds lists."""
    separators = "|,;" if matching([name], _LISTS) and not is_typed else "|"
    if not pc.any(pc.match_substring_regex(column, rf"(?s)[{separators}]|^\[.+\]$")).as_py():
        return None
    if pc.mean(pc.utf8_length(column)).as_py() > _MAX_LIST_LENGTH:
        return None
    distinct = pc.unique(column).drop_null()
    lists = [values_of(cell, separators) for cell in distinct.to_pylist()]
    return pa.array(lists, pa.list_(pa.string())).take(pc.index_in(column, distinct))


def _in_time_order(reading: Reading, log: str, columns: list[str]) -> pa.Table:
    query = f"SELECT {', '.join(columns)} FROM {log} ORDER BY time, rowid"
    return reading.db.sql(query).to_arrow_table()


def _cleaned(column: pa.ChunkedArray) -> list[str | None]:
    cells = column.to_pylist()
    cleaned = {cell: clean(cell) for cell in set(cells)}
    return [cleaned[cell] for cell in cells]


def _text(item: str, title: str | None, *others: str | None) -> str:
    parts = [title or "", *map(prose, others)]
    # Codes such as B004756YJA say nothing. A short number, as in "Apollo 13", may be chance.
    is_name = " " in item or item.isalpha()
    if not is_name and len(item) >= 5 and re.search(r"\d", item) and any(item in p for p in parts):
        code = re.compile(rf"(?<!\w){re.escape(item)}(?!\w)")
        parts = [" ".join(code.sub("", part).split()) for part in parts]
    return ". ".join(dict.fromkeys(part for part in parts if part and (is_name or part != item)))
