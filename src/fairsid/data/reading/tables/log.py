"""What the event log and the impression log share: ids, times, and the rows that do not count."""

import re
import time
from dataclasses import dataclass, field

from fairsid.data.reading.fields.columns import find_column, matching, need_column
from fairsid.data.reading.fields.dates import other_times
from fairsid.data.reading.fields.ids import drop_non_data, exact_id, guest_ids, is_placeholder
from fairsid.data.reading.fields.roles import ANONYMOUS, ITEM, ITEM_LISTS, SESSION, USER
from fairsid.data.reading.fields.times import sequence_text, time_selections, time_text
from fairsid.data.reading.reading import literals, quoted
from fairsid.data.reading.table import Table, selection
from fairsid.data.reading.tables.rules import Rule, apply_rules
from fairsid.errors import InputError

ZONE_SLACK = 86_400_000  # A local time that is read as UTC can lie some hours ahead.
_ITEMLESS = """item_id ISNULL AND coalesce(type, '') NOT IN (
    SELECT DISTINCT coalesce(type, '') FROM events WHERE item_id NOTNULL)"""


@dataclass
class LogPlan:
    """What is particular to one kind of log."""

    group: str | None  # The column whose rows share a time: the order, or the request.
    fields: dict[str, str] = field(default_factory=dict)  # Further SQL to load, by name.
    rules: list[Rule] = field(default_factory=list)
    # Of the rows that the rules drop, those whose item the user has seen, or does not want.
    seen: list[str] = field(default_factory=list)
    barred: list[str] = field(default_factory=list)
    wanted: list[str] = field(default_factory=list)  # The events that take a bar back.


def load_log(table: Table, names: dict[str, str | None], plan: LogPlan) -> None:
    """Make a table named after the kind. names: from `id_columns`.

    Its columns are user_id, item_id, time, any group_id, and the plan's fields. Its rowid
    follows the order of the file. A clean log is written once and never copied.
    """
    reading, log = table.reading, table.kind
    written = time_text(table)
    sequence = None if written or log != "events" else sequence_text(table)
    ids = {role: name for role, name in names.items() if name}
    fields = plan.fields | {"user_id": table.text(None)}
    fields |= {role: table.text(name) for role, name in ids.items()}
    fields["written"] = written or sequence or table.text(None)
    steps = (
        time_selections(table, written) if written else ["*, try_cast(written AS BIGINT) AS time"]
    )
    table.load(log, selection(fields), *steps)
    drop_non_data(table, {role: ids[role] for role in ("user_id", "item_id") if role in ids})
    reading.rows(
        f"DELETE FROM {log} WHERE coalesce(user_id, item_id, written) ISNULL AND time ISNULL"
    )

    times = other_times(table) if written else "time" if sequence else "rowid"
    _rewrite(table, _exact_ids(table, ids) | {"time": times})
    _name_guests(table, names)
    ignored, items = reading.settings.ignore_items, table.behind(ids["item_id"])
    # A record need not have items, so a nested one that is missing is no damage.
    is_nested = any(re.search(r"\w\.\w", item) for item in items) or matching(items, ITEM_LISTS)
    logged = f"SELECT count(*) FROM {log} WHERE item_id = ?"
    if absent := [name for name in ignored if not reading.value(logged, name)]:
        reading.note(log, f"No row has the item {quoted(absent)}, which data.ignore_items names.")
    rules = [
        Rule("type that has no items", _ITEMLESS if "type" in fields else "false"),
        Rule("no user", "user_id IS NULL"),
        Rule("ignored item", f"item_id IN {literals(ignored)}" if ignored else "false"),
        *plan.rules,
        Rule("no item", "item_id IS NULL", None if is_nested else "item_id"),
        Rule("no time", "time IS NULL AND written IS NULL", "written"),
        Rule("unreadable time", "time IS NULL", "written"),
        Rule(
            "time in the future",
            f"time > {round(1000 * time.time()) + ZONE_SLACK}",
            if_most="Check data.time_format, and this machine's clock.",
        ),
    ]
    if log == "events":
        _keep_rejections(table, plan)
    apply_rules(table, rules)
    if plan.wanted and reading.value("SELECT bool_or(barred) FROM rejections"):
        reading.rows(
            "DELETE FROM rejections AS its WHERE barred AND EXISTS (FROM events "
            "WHERE user_id = its.user_id AND item_id = its.item_id AND time > its.time "
            f"AND ({' OR '.join(plan.wanted)}))"
        )
    if plan.group:
        _share_times(table)
    if written is None:
        _rewrite(table, {"time": "dense_rank() OVER (ORDER BY time) - 1"})
    reading.summary.has_times = written is not None


def _keep_rejections(table: Table, plan: LogPlan) -> None:
    barred = " OR ".join(["false", *(f"({condition})" for condition in plan.barred)])
    either = " OR ".join([barred, *(f"({condition})" for condition in plan.seen)])
    table.reading.rows(
        f"CREATE TABLE rejections AS SELECT user_id, item_id, time, ({barred}) IS TRUE AS barred "
        f"FROM events WHERE ({either}) AND user_id NOTNULL AND item_id NOTNULL"
    )


def _exact_ids(table: Table, names: dict[str, str]) -> dict[str, str]:
    reading, settings = table.reading, table.reading.settings
    for role in names:
        empty = is_placeholder(role)
        if role == "anonymous_id" or (role == "user_id" and not settings.guest_ids):
            empty += f" OR lower({role}) IN {literals(guest_ids(table, role))}"
        reading.rows(f"UPDATE {table.kind} SET {role} = NULL WHERE {empty}")
    ids = {"user_id": "user_id"} | {role: exact_id(table, role, c) for role, c in names.items()}
    if guests := settings.guest_ids:
        ids["user_id"] = f"if({ids['user_id']} IN {literals(guests)}, NULL, {ids['user_id']})"
    return ids


def _name_guests(table: Table, names: dict[str, str | None]) -> None:
    """A row with no user gets the one that its anonymous id proves to be, or else that id."""
    reading, log, stand_ins = table.reading, table.kind, []
    if names["anonymous_id"]:
        new = f"FROM {log} ANTI JOIN aliases USING (anonymous_id) WHERE anonymous_id NOTNULL"
        # An id that several users have had, as on a shared computer, proves nothing.
        if joined := reading.value(
            f"INSERT INTO aliases SELECT anonymous_id, min(user_id) {new} "
            "GROUP BY 1 HAVING min(user_id) = max(user_id)"
        ):
            reading.note(log, f"Anonymous ids that were joined to a user: {joined:,}.")
        # Visitor 17 is not user 17.
        reading.rows(
            f"INSERT INTO aliases SELECT DISTINCT anonymous_id, 'guest:' || anonymous_id {new} "
            f"AND anonymous_id IN (SELECT user_id FROM {log})"
        )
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
    if table.kind != "events" and not anonymous and matching([user or ""], ANONYMOUS.pattern):
        user, anonymous = None, user  # The events may tell whose it is.
    needs_session = not (user or anonymous) or settings.guests_as_sessions
    session = find_column(table, SESSION) if needs_session else None
    if not (user or anonymous):
        user = session or (group if table.kind == "events" else None) or need_column(table, USER)
        table.roles["user_id"] = user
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
