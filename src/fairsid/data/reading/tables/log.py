"""What the event log and the impression log share: ids, times, and the rows that do not count."""

import time
from dataclasses import dataclass, field

from fairsid.data.reading.fields.columns import find_column, need_column
from fairsid.data.reading.fields.dates import other_times
from fairsid.data.reading.fields.ids import drop_non_data, exact_id, guest_ids, is_placeholder
from fairsid.data.reading.fields.roles import ANONYMOUS, ITEM, SESSION, USER
from fairsid.data.reading.fields.times import sequence_text, time_selections, time_text
from fairsid.data.reading.reading import literals, quoted
from fairsid.data.reading.table import Table
from fairsid.data.reading.tables.rules import Rule, apply_rules
from fairsid.errors import InputError

ZONE_SLACK = 86_400_000  # A local time that is read as UTC can lie some hours ahead.
_ITEMLESS = """item_id ISNULL AND coalesce(type, '') NOT IN (
    SELECT DISTINCT coalesce(type, '') FROM events WHERE item_id NOTNULL)"""


@dataclass
class Layout:
    """What is particular to one kind of log."""

    group: str | None  # The column whose rows share a time: the order, or the request.
    fields: dict[str, str] = field(default_factory=dict)  # Further SQL to load, by name.
    rules: list[Rule] = field(default_factory=list)
    # Of the rows that the rules drop, those whose item the user has seen, or does not want.
    seen: list[str] = field(default_factory=list)
    barred: list[str] = field(default_factory=list)
    wanted: list[str] = field(default_factory=list)  # The events that take a bar back.


def load_log(table: Table, names: dict[str, str | None], layout: Layout) -> bool:
    """Make a table named after the kind, and say whether its times are real.

    names: from `id_columns`.
    Its columns are user_id, item_id, time, any group_id, and the layout's fields. Its rowid
    follows the order of the file. A clean log is written once and never copied.
    """
    reading, log = table.reading, table.kind
    written = time_text(table)
    sequence = None if written or log != "events" else sequence_text(table)
    fields = layout.fields | {role: table.text(name) for role, name in names.items() if name}
    fields["written"] = written or sequence or table.text(None)
    steps = time_selections(table, written) if written else ["*, number(written)::BIGINT AS time"]
    table.load(log, ", ".join(f"{sql} AS {name}" for name, sql in fields.items()), *steps)
    drop_non_data(table, log, {k: name for k in ("user_id", "item_id") if (name := names[k])})
    reading.rows(
        f"DELETE FROM {log} WHERE coalesce(user_id, item_id, written) ISNULL AND time ISNULL"
    )

    times = other_times(table) if written else "time" if sequence else "rowid"
    _rewrite(table, _exact_ids(table, names) | {"time": times})
    _name_guests(table, names)
    ignored = reading.settings.ignore_items
    rules = [
        Rule("type that has no items", _ITEMLESS if "type" in fields else "false"),
        Rule("no user", "user_id IS NULL"),
        Rule("ignored item", f"item_id IN {literals(ignored)}" if ignored else "false"),
        *layout.rules,
        Rule("no item", "item_id IS NULL", "item_id"),
        Rule("no time", "time IS NULL AND written IS NULL", "written"),
        Rule("unreadable time", "time IS NULL", "written"),
        Rule(
            "time in the future",
            f"time > {round(1000 * time.time()) + ZONE_SLACK}",
            if_most="Check data.time_format, and this machine's clock.",
        ),
    ]
    if log == "events":
        _keep_rejections(table, layout)
    apply_rules(table, rules)
    if layout.wanted and reading.value("SELECT bool_or(barred) FROM rejections"):
        reading.rows(
            "DELETE FROM rejections AS its WHERE barred AND EXISTS (FROM events "
            "WHERE user_id = its.user_id AND item_id = its.item_id AND time > its.time "
            f"AND ({' OR '.join(layout.wanted)}))"
        )
    if layout.group:
        _share_times(table)
    if written is None:
        _rewrite(table, {"time": "dense_rank() OVER (ORDER BY time) - 1"})
    return written is not None


def _keep_rejections(table: Table, layout: Layout) -> None:
    barred = " OR ".join(["false", *(f"({condition})" for condition in layout.barred)])
    either = " OR ".join([barred, *(f"({condition})" for condition in layout.seen)])
    table.reading.rows(
        f"CREATE TABLE rejections AS SELECT user_id, item_id, time, ({barred}) IS TRUE AS barred "
        f"FROM events WHERE ({either}) AND user_id NOTNULL AND item_id NOTNULL"
    )


def _exact_ids(table: Table, names: dict[str, str | None]) -> dict[str, str]:
    reading, settings = table.reading, table.reading.settings
    for role, name in names.items():
        if name:
            empty = is_placeholder(role)
            if role == "user_id" and not settings.guest_ids:
                empty += f" OR lower(user_id) IN {literals(guest_ids(table))}"
            reading.rows(f"UPDATE {table.kind} SET {role} = NULL WHERE {empty}")
    ids = {role: exact_id(table, table.kind, role, name) for role, name in names.items() if name}
    if guests := settings.guest_ids:
        ids["user_id"] = f"if({ids['user_id']} IN {literals(guests)}, NULL, {ids['user_id']})"
    return ids


def _name_guests(table: Table, names: dict[str, str | None]) -> None:
    """A row with no user gets the one that its anonymous id proves to be, or else that id."""
    reading, log, stand_ins = table.reading, table.kind, []
    if names["anonymous_id"]:
        # An id that several users have had, as on a shared computer, proves nothing.
        joined = reading.value(
            f"""INSERT INTO aliases SELECT anonymous_id, min(user_id) FROM {log}
            WHERE user_id NOTNULL AND anonymous_id NOT IN (SELECT anonymous_id FROM aliases)
            AND anonymous_id NOTNULL GROUP BY 1 HAVING min(user_id) = max(user_id)"""
        )
        if joined:
            reading.note(log, f"Anonymous ids that were joined to a user: {joined:,}.")
        alias = f"(SELECT user_id FROM aliases WHERE anonymous_id = {log}.anonymous_id)"
        stand_ins += [alias, "anonymous_id"]
    if reading.settings.guests_as_sessions:
        stand_ins += [f"'guest:' || {role}" for role in ("session_id", "group_id") if names[role]]
    if stand_ins:
        user = f"coalesce({', '.join(stand_ins)})"
        reading.rows(f"UPDATE {log} SET user_id = {user} WHERE user_id ISNULL")


def _rewrite(table: Table, columns: dict[str, str]) -> None:
    if changes := [f"{sql} AS {name}" for name, sql in columns.items() if sql != name]:
        table.reading.rows(
            f"CREATE OR REPLACE TABLE {table.kind} AS SELECT * REPLACE ({', '.join(changes)}) "
            f"FROM {table.kind} ORDER BY rowid"
        )


def id_columns(table: Table, group: str | None) -> dict[str, str | None]:
    reading, settings = table.reading, table.reading.settings
    user = find_column(table, USER)
    anonymous = find_column(table, ANONYMOUS, [name for name in table.columns if name != user])
    needs_session = not (user or anonymous) or settings.guests_as_sessions
    session = find_column(table, SESSION) if needs_session else None
    if user is None:
        order = group if table.kind == "events" else None
        user, anonymous = anonymous or session or order or need_column(table, USER), None
        reading.columns.setdefault(table.kind, {})["user_id"] = user
        reading.note(table.kind, f'There is no user column, so each "{user}" stands for a user.')
    elif settings.guests_as_sessions and reading.strict and not (session or group):
        raise InputError(
            f"{table.name} has no session or order column, which data.guests_as_sessions needs.\n"
            f"Set data.session_column to one of {quoted(table.columns, 30)}."
        )
    item = need_column(table, ITEM)
    if item == user and not reading.questions:
        raise InputError(f'"{item}" cannot be both data.user_column and data.item_column.')
    session = None if session == user else session
    others = {"anonymous_id": anonymous, "session_id": session, "group_id": group}
    return {"user_id": user, "item_id": item} | others


def _share_times(table: Table) -> None:
    """A till stamps each line as it is scanned, and a split by time must not cut the basket."""
    # Some logs give every page view the order number 0, and that makes no basket.
    table.reading.rows(
        f"""UPDATE {table.kind} SET group_id = NULL WHERE group_id IN (
            SELECT group_id FROM {table.kind}
            WHERE lower(group_id) IN ('na', '0', '-1')
            GROUP BY 1 HAVING min(user_id) < max(user_id))"""
    )
    table.reading.rows(
        f"""UPDATE {table.kind} AS log SET time = groups.time FROM (
            SELECT user_id, group_id, min(time) AS time FROM {table.kind}
            WHERE group_id IS NOT NULL GROUP BY ALL HAVING min(time) < max(time)) AS groups
        WHERE log.user_id = groups.user_id AND log.group_id = groups.group_id"""
    )
