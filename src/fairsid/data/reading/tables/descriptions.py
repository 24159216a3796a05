"""With no catalogue, the log's own columns about the items serve as one."""

from fairsid.data.reading.fields import roles
from fairsid.data.reading.fields.columns import matching, named_column
from fairsid.data.reading.fields.ids import is_placeholder
from fairsid.data.reading.reading import quoted
from fairsid.data.reading.settings import NO_COLUMN
from fairsid.data.reading.table import Table, distinct_names

_ITEM_COLUMNS = (
    "(item|product|prod|article|movie|film|book|track|song)(title|name|description|desc|category)"
    "|description|categor(y|ies)(name|code)?|subcategory|brand|genres?|department"
)


def _about_item(table: Table, item: str, pattern: str, in_record: str = "") -> dict[str, str]:
    """Columns of these names, beside the item in its record or not, and their short names."""
    record = item[: item.rfind(".") + 1]
    inner = {c: c.removeprefix(record) for c in table.columns if record and c.startswith(record)}
    found = {c: key for c, key in inner.items() if matching([key], f"{pattern}|{in_record}")}
    return found | {c: c for c in matching(table.columns, pattern) if c not in found}


def price_column(table: Table, item: str) -> str | None:
    found = sorted(_about_item(table, item, roles.PRICE).items(), key=lambda pair: len(pair[1]))
    if found:
        table.roles["price"] = found[0][0]
    return found[0][0] if found else None


def item_columns(table: Table, item: str) -> dict[str, str]:
    settings = table.reading.settings
    # Beside a rating, a bare title is the review's.
    is_review = matching(table.columns, roles.RATING.pattern) and matching(
        table.columns, "(review)?(text|body)"
    )
    named = [("title_column", settings.title_column), ("vector_column", settings.vector_column)]
    named += [("text_columns", name) for name in settings.text_columns]
    usual = _ITEM_COLUMNS + ("" if is_review else "|title")
    found = _about_item(table, item, usual, "name|itembrand")
    chosen = (named_column(table, s, name) for s, name in named if name not in (None, NO_COLUMN))
    found |= {column: column for column in chosen}
    return {name: short for name, short in found.items() if name != item}


def usual_descriptions(table: Table, item: str, described: dict[str, str]) -> Table:
    """A catalogue of each item's commonest values, whatever the order of the rows.

    The table `events` holds the described columns as about0, about1, ...
    """
    reading = table.reading
    query = "SELECT item_id FROM events_items"
    for n in range(len(described)):
        usual = f"""SELECT item_id, first(value ORDER BY uses DESC, value) AS c{n + 1} FROM (
            SELECT item_id, about{n} AS value, count(*) AS uses
            FROM events WHERE NOT {is_placeholder(f"about{n}")} GROUP BY ALL)
            GROUP BY item_id"""
        query = f"FROM ({query}) LEFT JOIN ({usual}) USING (item_id)"
    reading.rows(f"CREATE TABLE described AS SELECT * RENAME (item_id AS c0) FROM ({query})")
    reading.note("items", f"With no catalogue, items are described by {quoted(described)}.")
    table.used |= set(described)
    sources = {item: item} | described
    origins = {short: table.behind(name) for name, short in sources.items()}
    names = distinct_names(list(sources.values()))
    reading.tables["items"] = Table(
        reading, "items", table.name, names, "described", origins=origins
    )
    return reading.tables["items"]
