"""The impression log: what was shown, where, and what came of it."""

from fairsid.data.names import snake_case
from fairsid.data.reading.fields import roles
from fairsid.data.reading.fields.columns import find_column, matching, named_columns, need_column
from fairsid.data.reading.reading import quoted
from fairsid.data.reading.table import Table
from fairsid.data.reading.tables.log import LogPlan, id_columns, load_log
from fairsid.data.reading.tables.repeats import drop_duplicates, tally
from fairsid.data.reading.tables.rules import Rule
from fairsid.errors import InputError

_FIXED_COLUMNS = ("request_id", "user_id", "item_id", "position", "time")


def read_impressions(table: Table) -> None:
    """Make the table `impressions`, with outcome0, outcome1, ... and context0, ..."""
    reading = table.reading
    request = find_column(table, roles.REQUEST)
    position = need_column(table, roles.POSITION)
    outcomes = _chosen(table, "outcome_columns", roles.OUTCOMES)
    contexts = _chosen(table, "context_columns", roles.CONTEXTS)
    click = find_column(table, roles.CLICK)
    if click is None:
        click = next(iter(outcomes.values())) if len(outcomes) == 1 else None
        click = click or need_column(table, roles.CLICK)
        table.roles["click"] = click
    outcomes = {"click": click} | {k: column for k, column in outcomes.items() if column != click}
    if clash := {*outcomes} & {*contexts} | {*_FIXED_COLUMNS} & {*outcomes, *contexts}:
        raise InputError(
            f"{table.name}: {quoted(sorted(clash))} cannot play two roles.\n"
            "Correct data.outcome_columns or data.context_columns."
        )

    plan = _plan(table, request, position, outcomes, contexts)
    events_had_times = reading.summary.has_times
    load_log(table, id_columns(table, request), plan)
    if request is None and not reading.summary.has_times:
        need_column(table, roles.REQUEST)
    if "events" in reading.tables and not (events_had_times and reading.summary.has_times):
        raise InputError(
            "The events and the impressions both need times, to tell what a user had done "
            "before each list.\nSet data.time_column, or give only one of the two."
        )
    _complete(table, len(contexts))
    # A list that is logged when shown, and again when clicked, was clicked.
    best = "".join(f"outcome{n} DESC, " for n in range(len(outcomes)))
    drop_duplicates(reading, table.kind, "group_id, user_id, item_id, position", f"{best} rowid")
    tally(table, table.kind)
    table.roles.update(outcomes | contexts)
    reading.summary.outcomes, reading.summary.contexts = list(outcomes), list(contexts)
    if "events" not in reading.tables:
        _clicks_as_events(table)


def _clicks_as_events(table: Table) -> None:
    reading = table.reading
    clicks = reading.value(
        "CREATE TABLE events AS SELECT user_id, item_id, time FROM impressions "
        "WHERE outcome0 = 1 ORDER BY rowid"
    )
    if not clicks:
        raise InputError(f"{table.name} has no clicks to serve as events. Give an event log too.")
    reading.rows("CREATE TABLE rejections AS SELECT *, false AS barred FROM events LIMIT 0")
    reading.note("events", "With no event log, the clicks of the impressions are the events.")
    drop_duplicates(reading, "events", "user_id, item_id, time")
    tally(table, "events")


def _plan(
    table: Table,
    request: str | None,
    position: str,
    outcomes: dict[str, str],
    contexts: dict[str, str],
) -> LogPlan:
    fields = {"group_id": table.text(request), "place": table.text(position)}
    fields["position"] = f"number({fields['place']})"
    whole = "position BETWEEN 0 AND 1e6 AND position % 1 = 0"
    rules = [Rule("unreadable position", f"({whole}) IS NOT TRUE", "place")]
    for n, (name, column) in enumerate(outcomes.items()):
        fields[f"answer{n}"] = table.text(column)
        fields[f"outcome{n}"] = f"flag({table.text(column)})"
        rules.append(Rule(f"{name} not 0 or 1", f"outcome{n} IS NULL", f"answer{n}"))
    for n, column in enumerate(contexts.values()):
        fields[f"context{n}"] = f"coalesce(nfc_normalize({table.text(column)}), '')"
    return LogPlan(request, fields, rules)


def _chosen(table: Table, setting: str, usual: str) -> dict[str, str]:
    """Columns by the names that they go by from here on, in an order that no file changes."""
    named = getattr(table.reading.settings, setting)
    found = named_columns(table, setting) if named else matching(table.columns, usual)
    return dict(sorted((snake_case(column), column) for column in found))


def _complete(table: Table, contexts: int) -> None:
    reading = table.reading
    if reading.value(
        "UPDATE impressions SET group_id = user_id || '@' || time WHERE group_id IS NULL"
    ):
        reading.note(table.kind, "Rows with no request id form one request per user and time.")
    if reading.value("SELECT min(position) FROM impressions") == 0:
        reading.rows("UPDATE impressions SET position = position + 1")
        reading.note(table.kind, "Positions start at 0, so 1 was added to each.")
    for context in (f"context{n}" for n in range(contexts)):
        # MOBILE and mobile are one device, which goes by its commoner spelling.
        reading.rows(
            f"""UPDATE impressions SET {context} = usual FROM (
                SELECT {context} AS spelling, first({context}) OVER (
                    PARTITION BY rtrim(lower({context}), '.')
                    ORDER BY count(*) DESC, {context} DESC) AS usual
                FROM impressions GROUP BY 1)
            WHERE {context} = spelling AND spelling <> usual"""
        )
