"""The event log: which of its rows are events."""

from fairsid.data.event_types import MAX_TYPES, strength, type_name
from fairsid.data.reading import roles
from fairsid.data.reading.columns import find_column, need_column
from fairsid.data.reading.descriptions import item_columns, usual_descriptions
from fairsid.data.reading.log import Layout, load_log
from fairsid.data.reading.reading import Reading, literal, literals, quoted
from fairsid.data.reading.repeats import drop_duplicates, tally
from fairsid.data.reading.rules import Rule
from fairsid.data.reading.table import Table
from fairsid.errors import InputError

_MINUS = r"^[-\x{2212}(] ?\d|\d-$"
_NOT_INTEREST = (
    "(item|order|purchase|product|cart|basket|wishlist)?"
    "(return|refund|cancel|remov|delet|dislik|unlik|unfavou?rit|unsav|skip|hid|thumbsdown"
    "|impression|shown)(e|s|ed|al|ped|den|l?ed|l?ation)?(item|order|product|cart|from.*)?"
)


def read_events(table: Table, describe_items: bool) -> tuple[bool, Table | None]:
    """Make the table `events`. Return whether it has times, and its columns about items."""
    reading = table.reading
    layout = Layout(group=find_column(table, roles.ORDER))
    _choose_types(table, layout)
    _choose_ratings(table, layout)
    if quantity := find_column(table, roles.QUANTITY):
        layout.fields["quantity"] = table.text(quantity)
        # Whatever -1,200.5 or (1 200) amounts to, its sign is plain.
        negative = f"coalesce(number(quantity) <= 0, regexp_matches(quantity, '{_MINUS}'))"
        layout.rules.append(Rule("return or zero quantity", negative))
    if click := find_column(table, roles.CLICK):
        layout.fields["click"] = table.text(click)
        unclicked = "click IS NOT NULL AND coalesce(flag(click), number(click)) <= 0"
        layout.rules.append(Rule("not clicked", unclicked))
    described = item_columns(table) if describe_items else []
    layout.fields |= {f"about{n}": table.text(name) for n, name in enumerate(described)}

    has_times = load_log(table, layout)
    if not has_times:
        reading.note("events", "There is no time column, so the order of the rows is used.")
    if "type" in layout.fields:
        _note_types(reading)
    drop_duplicates(reading, "events", "user_id, item_id, time", _strongest_first(reading, layout))
    tally(table, "events")
    about = usual_descriptions(table, described) if described else None
    return has_times, about


def _strongest_first(reading: Reading, layout: Layout) -> str:
    """A view and a purchase at one moment are a purchase. The file's order decides nothing."""
    order = []
    if reading.event_types:
        names = sorted(map(type_name, reading.event_types), key=lambda its: (-strength(its), its))
        order.append(f"list_position({literals(names)}, word(type))")
    if "quantity" in layout.fields:
        order.append("number(quantity) DESC")
    return ", ".join([*order, "rowid"])


def _choose_types(table: Table, layout: Layout) -> None:
    wanted = table.reading.settings.event_types
    column = (need_column if wanted and table.reading.strict else find_column)(table, roles.TYPE)
    if column is None:
        return
    layout.fields["type"] = table.text(column)
    if wanted:
        words = ", ".join(f"word({literal(name)})" for name in wanted)
        rule = Rule("other event type", f"type IS NULL OR word(type) NOT IN ({words})")
    else:
        unwanted = f"regexp_full_match(word(type), {literal(_NOT_INTEREST)})"
        rule = Rule("return, removal or the like", unwanted)
    # A log has few types, so each is judged once.
    judged = f"SELECT type FROM (SELECT DISTINCT type FROM events) WHERE {rule.condition}"
    untyped = f"type IS NULL AND {bool(wanted)}"
    layout.rules.append(Rule(rule.reason, f"{untyped} OR type IN ({judged})"))


def _note_types(reading: Reading) -> None:
    # VIEW and view are one type, which goes by its commoner spelling.
    spellings = "SELECT type, count(*) AS n FROM events WHERE type IS NOT NULL GROUP BY 1"
    reading.event_types = dict(
        reading.rows(
            f"SELECT first(type ORDER BY n DESC, type DESC), sum(n) FROM ({spellings}) "
            f"GROUP BY word(type) ORDER BY 2 DESC, 1 LIMIT {MAX_TYPES}"
        )
    )
    if reading.event_types:
        names = quoted(sorted(reading.event_types))
        reading.note("events", f"Types that count: {names}. Choose with data.event_types.")
    absent = reading.rows(
        f"SELECT name FROM unnest({literals(reading.settings.event_types)}) AS wanted(name) "
        "WHERE word(name) NOT IN "
        "(SELECT word(type) FROM (SELECT DISTINCT type FROM events) WHERE type IS NOT NULL)"
    )
    if absent:
        names = quoted(name for (name,) in absent)
        reading.note("events", f"No event has the type {names}, which data.event_types names.")


def _choose_ratings(table: Table, layout: Layout) -> None:
    least = table.reading.settings.min_rating
    if least is None:
        return
    column = find_column(table, roles.RATING)
    if column is None and not table.reading.strict:
        return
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
