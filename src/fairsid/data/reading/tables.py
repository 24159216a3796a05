"""The clean tables, taken out of the database as Arrow."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from fairsid.data.event_types import type_name
from fairsid.data.reading.catalogue import Catalogue, served_name
from fairsid.data.reading.cells import clean, prose, typed
from fairsid.data.reading.impressions import Impressions
from fairsid.data.reading.reading import Reading


def events_table(reading: Reading) -> pa.Table:
    columns, found = ["user_id", "item_id", "time"], reading.columns.get("events", {})
    if "quantity" in found:
        amount = "number(quantity)"
        columns.append(
            f"CASE WHEN {amount} BETWEEN 1e-9 AND 1e9 THEN {amount}::FLOAT END AS quantity"
        )
    if reading.event_types:
        columns.append("type")
    table = _in_time_order(reading, "events", columns)
    if not reading.event_types:
        return table
    # A log has few types, so each is named once. The rarest of very many get no name.
    written, known = pc.unique(table["type"]), set(map(type_name, reading.event_types))
    names = [type_name(its or "") for its in written.to_pylist()]
    named = pa.array([name if name in known else None for name in names], pa.string())
    return table.set_column(
        len(columns) - 1, "type", named.take(pc.index_in(table["type"], written))
    )


def impressions_table(reading: Reading, impressions: Impressions) -> pa.Table:
    outcomes, contexts = impressions.outcomes, impressions.contexts
    columns = ["group_id", "user_id", "item_id", "position::INTEGER", "time"]
    columns += [f"outcome{n}" for n in range(len(outcomes))]
    columns += [f"context{n}" for n in range(len(contexts))]
    table = _in_time_order(reading, "impressions", columns)
    names = ["request_id", "user_id", "item_id", "position", "time", *outcomes, *contexts]
    return table.rename_columns(names)


def items_table(reading: Reading, catalogue: Catalogue, has_impressions: bool) -> pa.Table:
    logged = "SELECT item_id FROM events_items"
    logged += " UNION SELECT item_id FROM impressions_items" * has_impressions
    rows = reading.db.sql(
        f"FROM items FULL JOIN ({logged}) USING (item_id) ORDER BY item_id"
    ).to_arrow_table()
    ids = rows["item_id"].to_pylist()
    cells = {name: _cleaned(rows[catalogue.sql(name)]) for name in catalogue.columns}
    titles = cells.pop(catalogue.title) if catalogue.title else [None] * len(ids)
    values = {name: typed(column) for name, column in cells.items()}
    described = [cells[c] for c in catalogue.descriptive if c in cells and values[c] is None]
    texts = [_text(*row) for row in zip(ids, titles, *described, strict=True)]
    columns = {
        "item_id": rows["item_id"],
        "title": pa.array(titles, pa.string()),
        "text": pa.array(texts, pa.string()),
    }
    if catalogue.vector_size:
        columns["vector"] = rows["vector"].cast(pa.list_(pa.float32(), catalogue.vector_size))
    for name, column in cells.items():
        own_name = served_name(name)
        while own_name in columns:
            own_name += "_"
        columns[own_name] = pa.array(values[name] or column, None if values[name] else pa.string())
    return pa.table(columns)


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
    if len(item) >= 5 and any(map(str.isdigit, item)) and any(item in part for part in parts):
        code = re.compile(rf"(?<!\w){re.escape(item)}(?!\w)")
        parts = [" ".join(code.sub("", part).split()) for part in parts]
    return ". ".join(dict.fromkeys(part for part in parts if part and part != item))
