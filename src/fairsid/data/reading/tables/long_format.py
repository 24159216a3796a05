"""A catalogue with a row for each item and property, turned into one with a column for each."""

from fairsid.data.reading.fields.columns import matching
from fairsid.data.reading.fields.dates import other_times
from fairsid.data.reading.fields.roles import CATALOGUE_ID, TIME, TITLE
from fairsid.data.reading.fields.times import time_selections
from fairsid.data.reading.reading import literal
from fairsid.data.reading.table import Table, distinct_names, selection

MAX_PROPERTIES = 100
_THING = "(property|attribute|field|feature|meta)"
_NAMES = (CATALOGUE_ID.pattern, f"{_THING}(name|key)?|key", f"{_THING}?value", TIME.pattern)


def widened(table: Table) -> Table:
    """The newest value of a property wins. Several that are as new make a list."""
    reading = table.reading
    item, key, value, time = (next(iter(matching(table.columns, p)), None) for p in _NAMES)
    if not (item and key and value) or matching(table.columns, TITLE.pattern):
        return table
    cells = {"item": item, "key": key, "value": value, "written": time}
    steps = time_selections(table, table.text(time)) if time else ["*, 0 AS time"]
    table.load("items", selection({name: table.text(c) for name, c in cells.items()}), *steps)
    keys = reading.rows(
        "SELECT min(key), word(key) FROM items WHERE key NOTNULL "
        f"GROUP BY 2 ORDER BY count(*) DESC, 2 LIMIT {MAX_PROPERTIES}"
    )
    columns = "".join(
        f", string_agg(DISTINCT value, '|' ORDER BY value) FILTER (name = {literal(name)}) AS c{n}"
        for n, (_, name) in enumerate(keys, 1)
    )
    reading.rows(
        f"CREATE TABLE wide AS SELECT item AS c0 {columns} FROM (SELECT *, word(key) AS name "
        "FROM items WHERE key NOTNULL QUALIFY rank() OVER "
        f"(PARTITION BY item, name ORDER BY {other_times(table)} DESC) = 1) GROUP BY item"
    )
    wide = Table(reading, "items", table.name, distinct_names([item, *dict(keys)]), "wide")
    wide.malformed, wide.first_malformed = table.malformed, table.first_malformed
    reading.tables["items"], reading.summary.layouts["items"] = (
        wide,
        "a row for each item and property",
    )
    return wide
