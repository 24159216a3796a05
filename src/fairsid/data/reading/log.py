"""What the event log and the impression log share: ids, times, and the rows that do not count."""

from dataclasses import dataclass, field

from fairsid.data.reading.columns import find_column, need_column
from fairsid.data.reading.ids import PLACEHOLDERS, drop_non_data, exact_id
from fairsid.data.reading.reading import literals, quoted
from fairsid.data.reading.roles import ITEM, SESSION, USER
from fairsid.data.reading.rules import Rule, drop_by_verdict
from fairsid.data.reading.table import Table
from fairsid.data.reading.times import VALID_TIMES, read_times, time_text
from fairsid.errors import InputError


@dataclass
class Layout:
    """What is particular to one kind of log."""

    group: str | None  # The column whose rows share a time: the order, or the request.
    fields: dict[str, str] = field(default_factory=dict)  # Further SQL to load, by name.
    kept: dict[str, str] = field(default_factory=dict)  # SQL over the fields to keep, by name.
    rules: list[Rule] = field(default_factory=list)


def load_log(table: Table, layout: Layout) -> bool:
    """Make a table named after the kind, and say whether its times are real.

    Its columns are row, user_id, item_id, time, those that the layout keeps, and any group_id.
    The table `raw` is left behind, and its rowid is `row`.
    """
    reading, settings = table.reading, table.reading.settings
    names = _id_columns(table, layout.group)
    time = time_text(table)
    fields = {role: table.text(name) for role, name in names.items() if name} | layout.fields
    fields["time"] = time or table.text(None)
    table.load("raw", ", ".join(f"{sql} AS {name}" for name, sql in fields.items()))
    drop_non_data(table, "raw", {k: name for k in ("user_id", "item_id") if (name := names[k])})

    ids = {role: exact_id(table, "raw", role, name) for role, name in names.items()}
    user = ids["user_id"]
    kept = layout.kept | ({"group_id": ids["group_id"]} if layout.group else {})
    if settings.guest_ids:
        user = f"CASE WHEN {user} NOT IN {literals(settings.guest_ids)} THEN {user} END"
    if settings.guests_as_sessions:
        user = f"coalesce({user}, 'guest:' || coalesce({ids['session_id']}, {ids['group_id']}))"
    rules = [
        Rule("no user", "user_id IS NULL"),
        Rule("ignored item", f"item_id IN {literals(settings.ignore_items)}"),
        *layout.rules,
        Rule("no item", "item_id IS NULL", "item_id"),
        Rule("no time", f"{time is not None} AND time IS NULL", "time"),
        Rule("unreadable time", f"(ms {VALID_TIMES}) IS NOT TRUE", "time"),
    ]
    verdicts = " ".join(f"WHEN {rule.condition} THEN {n}" for n, rule in enumerate(rules))
    others = "".join(f", {sql} AS {name}" for name, sql in kept.items())
    reading.rows(
        f"""CREATE TABLE {table.kind} AS
        SELECT row, user_id, item_id, {"ms" if time else "row"} AS time {others},
            (CASE {verdicts} END)::TINYINT AS verdict
        FROM (
            SELECT * REPLACE ({user} AS user_id, {ids["item_id"]} AS item_id),
                rowid AS row, {read_times(table, "raw") if time else "0 AS ms"}
            FROM raw WHERE coalesce(user_id, item_id, time) IS NOT NULL)"""
    )
    drop_by_verdict(table, rules)
    if layout.group:
        _share_times(table)
    if time is None:
        reading.rows(
            f"CREATE OR REPLACE TABLE {table.kind} AS SELECT * REPLACE "
            f"(dense_rank() OVER (ORDER BY time) - 1 AS time) FROM {table.kind}"
        )
    return time is not None


def _id_columns(table: Table, group: str | None) -> dict[str, str | None]:
    reading, settings = table.reading, table.reading.settings
    user = find_column(table, USER)
    needs_session = user is None or settings.guests_as_sessions
    session = find_column(table, SESSION) if needs_session else None
    if user is None:
        user = session or (group if table.kind == "events" else None) or need_column(table, USER)
        reading.columns[table.kind]["user_id"] = user
        reading.note(table.kind, f'There is no user column, so each "{user}" stands for a user.')
    elif settings.guests_as_sessions and not (session or group):
        raise InputError(
            f"{table.name} has no session or order column, which data.guests_as_sessions needs.\n"
            f"Set data.session_column to one of {quoted(table.columns, 30)}."
        )
    item = need_column(table, ITEM)
    if item == user:
        raise InputError(f'"{item}" cannot be both data.user_column and data.item_column.')
    session = None if session == user else session
    return {"user_id": user, "item_id": item, "session_id": session, "group_id": group}


def _share_times(table: Table) -> None:
    """A till stamps each line as it is scanned, and a split by time must not cut the basket."""
    # Some logs give every page view the order number 0, and that makes no basket.
    table.reading.rows(
        f"""UPDATE {table.kind} SET group_id = NULL WHERE group_id IN (
            SELECT group_id FROM {table.kind}
            WHERE lower(group_id) IN {literals([*PLACEHOLDERS, "na", "0", "-1"])}
            GROUP BY 1 HAVING min(user_id) < max(user_id))"""
    )
    table.reading.rows(
        f"""UPDATE {table.kind} AS log SET time = groups.time FROM (
            SELECT user_id, group_id, min(time) AS time FROM {table.kind}
            WHERE group_id IS NOT NULL GROUP BY ALL HAVING min(time) < max(time)) AS groups
        WHERE log.user_id = groups.user_id AND log.group_id = groups.group_id"""
    )
