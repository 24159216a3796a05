"""With no catalogue, the log's own columns about the items serve as one."""

from fairsid.data.reading.fields import roles
from fairsid.data.reading.fields.columns import matching, named_column
from fairsid.data.reading.reading import quoted
from fairsid.data.reading.settings import NO_COLUMN
from fairsid.data.reading.table import Table

_ITEM_COLUMNS = (
    "(item|product|prod|article|movie|film|book|track|song)(title|name|description|desc|category)"
    "|description|categor(y|ies)(name|code)?|subcategory|brand|genres?|department"
)


def item_columns(table: Table) -> list[str]:
    settings = table.reading.settings
    # Beside a rating, a bare title is the review's.
    is_review = matching(table.columns, roles.RATING.pattern) and matching(
        table.columns, "(review)?(text|body)"
    )
    named = [("title_column", settings.title_column), ("vector_column", settings.vector_column)]
    named += [("text_columns", name) for name in settings.text_columns]
    found = matching(table.columns, _ITEM_COLUMNS + ("" if is_review else "|title"))
    found += [
        named_column(table, setting, name)
        for setting, name in named
        if name not in (None, NO_COLUMN)
    ]
    return list(dict.fromkeys(found))


def usual_descriptions(table: Table, described: list[str]) -> Table:
    """A catalogue of each item's commonest values, whatever the order of the rows.

    The table `events` holds the described columns as about0, about1, ...
    """
    reading = table.reading
    query = "SELECT item_id FROM events_items"
    for n in range(len(described)):
        usual = f"""SELECT item_id, first(value ORDER BY uses DESC, value) AS c{n + 1} FROM (
            SELECT item_id, about{n} AS value, count(*) AS uses
            FROM events WHERE about{n} IS NOT NULL GROUP BY ALL)
            GROUP BY item_id"""
        query = f"FROM ({query}) LEFT JOIN ({usual}) USING (item_id)"
    reading.rows(f"CREATE TABLE described AS SELECT * RENAME (item_id AS c0) FROM ({query})")
    reading.note("items", f"With no catalogue, items are described by {quoted(described)}.")
    item = reading.columns["events"]["item_id"]
    return Table(reading, "items", table.name, [item, *described], "described")
