"""The event log: which of its rows are events."""

from fairsid.data import event_types as types
from fairsid.data.reading.fields import roles
from fairsid.data.reading.fields.columns import find_column, matching, need_column
from fairsid.data.reading.reading import Reading, literal, literals, quoted
from fairsid.data.reading.table import Table
from fairsid.data.reading.tables.descriptions import item_columns, price_column, usual_descriptions
from fairsid.data.reading.tables.log import LogPlan, id_columns, load_log
from fairsid.data.reading.tables.repeats import drop_duplicates, tally
from fairsid.data.reading.tables.rules import Rule

_MINUS = r"^[-\x{2212}(] ?\d|\d-$"
_UNPAID = f"(wc)?(order|payment)?({types.FAILED}|cancel(l?ed)?|fraud|trash)(by.*)?"
_PAID_BACK = "(wc)?(order|fully)?(refund(ed)?|returned|charged?back)(by.*)?|.*returnedtose(ll|nd)er"
_STATUS_REMEDY = (
    "If those rows count, set data.status_column to none. If not, set it to the column."
)


def read_events(table: Table, describe_items: bool) -> Table | None:
    """Make the table `events`, and return its columns about the items."""
    reading = table.reading
    plan = LogPlan(group=find_column(table, roles.ORDER))
    ids = id_columns(table, plan.group)
    _choose_types(table, plan)
    _choose_ratings(table, plan)
    _choose_statuses(table, plan)
    if quantity := find_column(table, roles.QUANTITY):
        plan.fields["quantity"] = table.text(quantity)
        # Whatever -1,200.5 or (1 200) amounts to, its sign is plain.
        negative = f"coalesce(number(quantity) <= 0, regexp_matches(quantity, '{_MINUS}'))"
        plan.rules.append(Rule("return or zero quantity", _judged("quantity", negative)))
        returned = f"{negative} AND number(quantity) IS DISTINCT FROM 0"
        plan.seen.append(_judged("quantity", returned))
    if click := find_column(table, roles.CLICK):
        plan.fields["click"] = table.text(click)
        unclicked = "click IS NOT NULL AND coalesce(flag(click), number(click)) <= 0"
        plan.rules.append(Rule("not clicked", unclicked))
    item = str(ids["item_id"])
    described = item_columns(table, item) if describe_items else {}
    if price := price_column(table, item):
        plan.fields["price"] = table.text(price)
    plan.fields |= {f"about{n}": table.text(name) for n, name in enumerate(described)}

    load_log(table, ids, plan)
    if not reading.summary.has_times:
        order = table.roles.get("sequence")
        source = f'"{order}" gives the order' if order else "the order of the rows is used"
        reading.note("events", f"There is no time column, so {source}.")
    if "type" in plan.fields:
        _note_types(reading)
    drop_duplicates(reading, "events", "user_id, item_id, time", _strongest_first(reading, plan))
    tally(table, "events")
    return usual_descriptions(table, item, described) if described else None


def _strongest_first(reading: Reading, plan: LogPlan) -> str:
    """A view and a purchase at one moment are a purchase. The file's order decides nothing."""
    order = []
    if reading.summary.event_types:
        names = sorted(
            map(types.type_name, reading.summary.event_types),
            key=lambda name: (-types.strength(name), name),
        )
        order.append(f"list_position({literals(names)}, word(type))")
    if "quantity" in plan.fields:
        order.append("number(quantity) DESC")
    return ", ".join([*order, "rowid"])


def _judged(field: str, condition: str) -> str:
    """A log has few types, statuses and quantities, so each is judged once."""
    # Through a list, or the optimizer would move the condition ahead of DISTINCT.
    distinct = f"SELECT DISTINCT {field} FROM events WHERE {field} NOTNULL"
    values = f"SELECT unnest(list({field})) AS {field} FROM ({distinct})"
    return f"{field} IN (FROM ({values}) WHERE {condition})"


def _fits(field: str, *patterns: str) -> str:
    return f"regexp_full_match(word({field}), {literal('|'.join(patterns))})"


def _choose_types(table: Table, plan: LogPlan) -> None:
    wanted = table.reading.settings.event_types
    column = (need_column if wanted and table.reading.strict else find_column)(table, roles.TYPE)
    if column is None:
        return
    plan.fields["type"] = table.text(column)
    if wanted:
        unwanted = f"word(type) NOT IN ({', '.join(f'word({literal(name)})' for name in wanted)})"
        plan.rules.append(Rule("other event type", f"type ISNULL OR {_judged('type', unwanted)}"))
    else:
        unwanted = _fits("type", types.NO_EVENT)
        plan.rules.append(Rule("return, removal or the like", _judged("type", unwanted)))
    plan.seen.append(_judged("type", f"{unwanted} AND {_fits('type', types.UNDONE)}"))
    plan.barred.append(_judged("type", f"{unwanted} AND {_fits('type', types.DISLIKED)}"))
    strong = _fits("type", f".*({types.STRONG}).*")
    plan.wanted.append(_judged("type", f"{strong} AND NOT {_fits('type', types.VIEW)}"))


def _choose_statuses(table: Table, plan: LogPlan) -> None:
    """An export may have one status for the payment and another for the delivery."""
    reading, columns = table.reading, matching(table.columns, roles.STATUS.pattern)
    if reading.settings.status_column:
        columns = list(filter(None, [find_column(table, roles.STATUS)]))
    remedy = None if reading.settings.status_column else _STATUS_REMEDY
    for n, column in enumerate(columns):
        plan.fields[field := f"status{n}"] = table.text(column)
        table.roles[f"status{n + 1 if n else ''}"] = column
        undone, paid_back = (
            _has_status(field, plan, *patterns)
            for patterns in ([_UNPAID, _PAID_BACK], [_PAID_BACK])
        )
        plan.rules.append(Rule("failed, cancelled or refunded", undone, if_most=remedy))
        plan.seen.append(paid_back)


def _has_status(field: str, plan: LogPlan, *patterns: str) -> str:
    """An order's status may stand on its first row only."""
    own = _judged(field, _fits(field, *patterns))
    orders = f"SELECT group_id FROM events WHERE {own}"
    return f"{own} OR {field} ISNULL AND group_id IN ({orders})" if plan.group else own


def _note_types(reading: Reading) -> None:
    # VIEW and view are one type, which goes by its commoner spelling.
    spellings = "SELECT type, count(*) AS n FROM events WHERE type IS NOT NULL GROUP BY 1"
    reading.summary.event_types = dict(
        reading.rows(
            f"SELECT first(type ORDER BY n DESC, type DESC), sum(n) FROM ({spellings}) "
            f"GROUP BY word(type) ORDER BY 2 DESC, 1 LIMIT {types.MAX_TYPES}"
        )
    )
    if reading.summary.event_types:
        names = quoted(sorted(reading.summary.event_types))
        reading.note("events", f"Types that count: {names}. Choose with data.event_types.")
    absent = reading.rows(
        f"SELECT name FROM unnest({literals(reading.settings.event_types)}) AS wanted(name) "
        "WHERE word(name) NOT IN "
        "(SELECT word(type) FROM (SELECT DISTINCT type FROM events) WHERE type IS NOT NULL)"
    )
    if absent:
        names = quoted(name for (name,) in absent)
        reading.note("events", f"No event has the type {names}, which data.event_types names.")


def _choose_ratings(table: Table, plan: LogPlan) -> None:
    least = table.reading.settings.min_rating
    if least is None:
        return _bar_the_lowest_ratings(table, plan)
    column = (need_column if table.reading.strict else find_column)(table, roles.RATING)
    if column is None:
        return
    plan.fields["rating"] = table.text(column)
    plan.rules += [
        Rule("no rating", "rating IS NULL"),
        Rule("unreadable rating", "isfinite(number(rating)) IS NOT TRUE", "rating"),
        Rule("rating below the minimum", f"number(rating) < {least!r}"),
    ]
    plan.barred.append(f"number(rating) < {least!r}")
    plan.wanted.append("true")


def _bar_the_lowest_ratings(table: Table, plan: LogPlan) -> None:
    """They stay events, which tell of a taste. A 0 often means no rating."""
    named, usual = table.reading.settings.rating_column, "|".join(roles.RATING.spellings[:-1])
    candidates = matching(table.columns, usual)
    if (named or len(candidates) == 1) and (column := find_column(table, roles.RATING, candidates)):
        plan.fields["rating"] = table.text(column)
        top = "SELECT max(number(rating)) FROM (SELECT DISTINCT rating FROM events)"
        low = f"CASE ({top}) WHEN 5 THEN 2 WHEN 10 THEN 4 END"
        plan.barred.append(_judged("rating", f"number(rating) > 0 AND number(rating) <= {low}"))
        plan.wanted.append(f"number(rating) > {low}")
