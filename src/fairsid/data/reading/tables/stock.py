"""A list of the items in stock."""

from pathlib import Path

import pyarrow as pa

from fairsid.data.reading.fields import roles
from fairsid.data.reading.fields.ids import exact_id
from fairsid.data.reading.reading import start_reading
from fairsid.data.reading.settings import DataSettings
from fairsid.data.reading.tables.plain import PlainTable


def read_stock(path: Path, id_column: str | None, settings: DataSettings) -> tuple[pa.Array, bool]:
    """A column of ids, with a header or without. With a stock column, the rows that have some.

    id_column: a pattern for the name that the catalogue gives its ids.
    Also returns whether the file stops in the middle of a line.
    """
    with start_reading(settings.as_written("items")) as reading:
        plain = PlainTable(reading, "items", path)
        spellings = (*filter(None, [id_column]), *roles.CATALOGUE_ID.spellings)
        alone = len(plain.columns) == 1
        column = plain.columns[0] if alone else plain.need("item_id", *spellings)
        ids, condition = exact_id(plain.table, plain.table.raw(column), column), "true"
        if not alone and (stock := plain.find(*roles.AVAILABLE.spellings, "quantity|qty")):
            cell = plain.table.raw(stock)
            condition = f"in_stock({cell})"
            unclear = plain.select(f"{cell} NOTNULL AND {condition} ISNULL")
            plain.refuse(stock, unclear, "is no amount, yes or no")
        found = plain.select(f"CASE WHEN {condition} THEN {ids} END").drop_null().combine_chunks()
    # A lone column's first line may be an id. If it is a header, no item has that id.
    first = pa.array([column] if alone else [], pa.string())
    return pa.concat_arrays([first, found]), bool(reading.summary.open_ended)
