"""The event log: which of its rows are events, and what it says about the items."""

from fairsid.data.reading import roles
from fairsid.data.reading.columns import find_column, matching, named_column, need_column
from fairsid.data.reading.log import Layout, Rule, load_log
from fairsid.data.reading.reading import Reading, literal, literals, quoted
from fairsid.data.reading.repeats import drop_duplicates, tally
from fairsid.data.reading.settings import NO_COLUMN
from fairsid.data.reading.table import Table
from fairsid.errors import InputError

_NOT_INTEREST = (
    "(item|order|product)?(return|refund|cancel|remove|delete|dislike|unlike|unfavou?rite|unsave"
    "|skip|hide|thumbsdown|impression|shown).*|(cart|basket|wishlist)(remov|delet).*"
)
_ITEM_COLUMNS = (
    "(item|product|prod|article|movie|film|book|track|song)(title|name|description|desc|category)"
    "|description|categor(y|ies)(name|code)?|subcategory|brand|genres?|department"
)


def read_events(table: Table, describe_items: bool) -> tuple[bool, Table | None]:
    """Make the table `events`. Return whether it has times, and its columns about items."""
    reading = table.reading
    layout = Layout(group=find_column(table, roles.ORDER))
    _choose_types(table, layout)
    _choose_ratings(table, layout)
    if quantity := find_column(table, roles.QUANTITY):
        layout.fields["quantity"] = table.text(quantity)
        layout.rules.append(Rule("return or zero quantity", "number(quantity) <= 0"))
    if click := find_column(table, roles.CLICK):
        layout.fields["click"] = table.text(click)
        layout.rules.append(Rule("not clicked", "click IS NOT NULL AND flag(click) = 0"))
    described = _item_columns(table) if describe_items else []
    layout.fields |= {f"about{n}": table.text(name) for n, name in enumerate(described)}

    has_times = load_log(table, layout)
    if not has_times:
        reading.note("events", "There is no time column, so the order of the rows is used.")
    if "type" in layout.fields:
        _note_types(reading)
    drop_duplicates(reading, "events", "user_id, item_id, time")
    tally(table, "events")
    about = _usual_descriptions(table, described) if described else None
    reading.rows("DROP TABLE raw")
    return has_times, about


def _choose_types(table: Table, layout: Layout) -> None:
    wanted = table.reading.settings.event_types
    column = (need_column if wanted else find_column)(table, roles.TYPE)
    if column is None:
        return
    layout.kept["type"] = "type"
    layout.fields["type"] = table.text(column)
    if wanted:
        words = ", ".join(f"word({literal(name)})" for name in wanted)
        rule = Rule("other event type", f"type IS NULL OR word(type) NOT IN ({words})")
    else:
        unwanted = f"regexp_full_match(word(type), {literal(_NOT_INTEREST)})"
        rule = Rule("return, removal or the like", unwanted)
    # A log has few types, so each is judged once.
    judged = f"SELECT type FROM (SELECT DISTINCT type FROM raw) WHERE {rule.condition}"
    untyped = f"type IS NULL AND {bool(wanted)}"
    layout.rules.append(Rule(rule.reason, f"{untyped} OR type IN ({judged})"))


def _note_types(reading: Reading) -> None:
    counted = reading.rows("SELECT DISTINCT type FROM events WHERE type IS NOT NULL ORDER BY 1")
    if counted:
        names = quoted(name for (name,) in counted)
        reading.note("events", f"Types that count: {names}. Choose with data.event_types.")
    absent = reading.rows(
        f"SELECT name FROM unnest({literals(reading.settings.event_types)}) AS wanted(name) "
        "WHERE word(name) NOT IN "
        "(SELECT word(type) FROM (SELECT DISTINCT type FROM raw) WHERE type IS NOT NULL)"
    )
    if absent:
        names = quoted(name for (name,) in absent)
        reading.note("events", f"No row has the type {names}, which data.event_types names.")


def _choose_ratings(table: Table, layout: Layout) -> None:
    least = table.reading.settings.min_rating
    if least is None:
        return
    column = find_column(table, roles.RATING)
    if column is None:
        raise InputError(
            f"{table.name} has no rating column, which data.min_rating needs.\n"
            f"Set data.rating_column to one of {quoted(table.columns, 30)}."
        )
    layout.fields["rating"] = table.text(column)
    layout.rules += [
        Rule("no rating", "rating IS NULL"),
        Rule("unreadable rating", "isfinite(number(rating)) IS NOT TRUE", "rating"),
        Rule("rating below the minimum", f"number(rating) < {least!r}"),
    ]


def _item_columns(table: Table) -> list[str]:
    settings = table.reading.settings
    # Beside a rating, a bare title is the review's.
    is_review = matching(table.columns, "|".join(roles.RATING.spellings)) and matching(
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


def _usual_descriptions(table: Table, described: list[str]) -> Table:
    """A catalogue of each item's commonest values, whatever the order of the rows."""
    reading = table.reading
    query = "SELECT item_id FROM events_items"
    for n in range(len(described)):
        usual = f"""SELECT item_id, first(value ORDER BY uses DESC, value) AS c{n + 1} FROM (
            SELECT events.item_id, about{n} AS value, count(*) AS uses
            FROM events JOIN raw ON raw.rowid = events.row WHERE about{n} IS NOT NULL GROUP BY ALL)
            GROUP BY item_id"""
        query = f"FROM ({query}) LEFT JOIN ({usual}) USING (item_id)"
    reading.rows(f"CREATE TABLE described AS SELECT * RENAME (item_id AS c0) FROM ({query})")
    reading.note("items", f"With no catalogue, items are described by {quoted(described)}.")
    item = reading.columns["events"]["item_id"]
    return Table(reading, "items", table.name, [item, *described], "described")
