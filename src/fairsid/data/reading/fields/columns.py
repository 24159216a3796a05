"""Which column plays which role, by its usual names or by a setting."""

import re
from collections.abc import Callable, Iterable

from fairsid.data.names import fold
from fairsid.data.reading.fields import roles
from fairsid.data.reading.reading import quoted
from fairsid.data.reading.settings import NO_COLUMN, DataSettings
from fairsid.data.reading.table import Table
from fairsid.errors import InputError

HEADER_ROWS = 30  # How far down a header is looked for.
_KEYS = roles.USER, roles.ITEM, roles.CATALOGUE_ID, roles.TIME  # A choice among these is noted.
_HEADER_ROLES = {
    "events": (roles.USER, roles.SESSION, roles.ITEM, roles.TIME),
    "impressions": (roles.USER, roles.SESSION, roles.ITEM, roles.TIME, roles.POSITION),
    "items": (roles.CATALOGUE_ID, roles.TITLE),
    "users": (roles.USER,),
    "recommendations": (roles.REQUEST, roles.USER, roles.ITEM),
}


def spelled(name: str) -> str:
    """The pattern of folded names that only the spellings of this one fit."""
    return re.escape(fold(name))


def matching(columns: Iterable[str], pattern: str) -> list[str]:
    return [column for column in columns if re.fullmatch(pattern, fold(column))]


def by_key(columns: Iterable[str], pattern: str) -> list[str]:
    """Those whose dotted path ends in such a name."""
    return [column for column in columns if matching([column.rpartition(".")[2]], pattern)]


def by_record(columns: Iterable[str], pattern: str) -> list[str]:
    """Those whose record and key together make such a name, as `line_items.id` makes `item_id`."""

    def ending(column: str) -> str:
        record, _, key = column.rpartition(".")
        return "".join(re.findall("[A-Za-z][a-z]+", record)[-1:]).removesuffix("s") + key

    return [column for column in columns if matching([ending(column)], pattern)]


def nested_matching(columns: list[str], pattern: str) -> list[str]:
    ways = matching, by_key, by_record
    return [column for column in columns if column and any(way([column], pattern) for way in ways)]


def header_score(names: list[str], kind: str, settings: DataSettings) -> int:
    """How much a row looks like the header: the number of roles that it names."""
    if kind == "scores":
        patterns = [roles.SCORE.pattern, roles.LABEL.pattern]
    else:
        patterns = [
            f"{role.pattern}|{spelled(getattr(settings, role.setting) or '')}"
            for role in _HEADER_ROLES[kind]
        ]
    folded = {fold(name) for name in names} - {""}
    named = sum(any(re.fullmatch(pattern, name) for name in folded) for pattern in patterns)
    # "Product,All" above a catalogue names a role too, but the header is wider.
    return named and named * 10 + min(len(folded), 9)


def surest_column(
    table: Table,
    among: list[str],
    spellings: Iterable[str],
    setting: str | None = None,
    fitting: Callable[[list[str], str], list[str]] = matching,
) -> str | None:
    """The column that fits the first of these patterns that any does. Two alike are a question."""
    found = next(filter(None, (fitting(among, pattern) for pattern in spellings)), [])
    if len(found) > 1:
        remedy = f"Set data.{setting} to the right one." if setting else "Rename all but one."
        table.reading.questions.append(
            f"{table.name}: more than one column could be meant: {quoted(found)}.\n{remedy}"
        )
    return found[0] if found else None


def named_column(table: Table, setting: str, name: str) -> str:
    if name in table.columns:
        return name
    if column := surest_column(table, table.columns, [spelled(name)], setting):
        return column
    table.reading.questions.append(
        f'{table.name} has no column "{name}", which data.{setting} names.\n'
        f"Its columns are {quoted(table.columns, 30)}."
    )
    return table.columns[0]


def named_columns(table: Table, setting: str) -> list[str]:
    names = getattr(table.reading.settings, setting)
    return [named_column(table, setting, name) for name in names if name != NO_COLUMN]


def find_column(table: Table, role: roles.Role, among: list[str] | None = None) -> str | None:
    """The column in this role, recorded for the summary."""
    reading = table.reading
    among = table.columns if among is None else among
    name = getattr(reading.settings, role.setting)
    if name == NO_COLUMN:
        return None
    # The two logs share their settings, and only one of them may need this one.
    shared = table.kind == "impressions" and role.name in reading.columns.get("events", {})
    binding = reading.strict and not shared
    if name is not None and (binding or matching(table.columns, spelled(name))):
        column = named_column(table, role.setting, name)
    elif usual := _usual_column(table, role, among):
        column, doubted = usual, role in _KEYS and usual not in table.origins
        alike = set(nested_matching(among, role.pattern) if doubted else [])
        alike -= {usual, *matching(among, roles.ANONYMOUS.pattern)}
        if others := sorted(alike, key=among.index):
            choice = f'{role.name} is "{column}", not {quoted(others)}.'
            reading.note(table.kind, f"{choice} Set data.{role.setting} to change that.")
    else:
        return None
    table.roles[role.name] = column
    return column


def _usual_column(table: Table, role: roles.Role, among: list[str]) -> str | None:
    # Within a record, a bare word such as "type" or "date" is about that record.
    nested = (*role.spellings[:-1], roles.ITEM_LISTS) if role is roles.ITEM else role.spellings[:-1]
    ways = (role.spellings, matching), (nested, by_key), (nested, by_record)
    found = (surest_column(table, among, names, role.setting, way) for names, way in ways)
    return next(filter(None, found), None)


def need_column(table: Table, role: roles.Role, among: list[str] | None = None) -> str:
    if column := find_column(table, role, among):
        return column
    reading, columns = table.reading, quoted(table.columns, 30)
    is_data = table.skipped_lines and any(name[:1].isdigit() for name in table.columns)
    if is_data and not header_score(table.columns, table.kind, reading.settings):
        setting = {"events": "columns", "items": "catalogue_columns"}.get(table.kind)
        remedy = f", or list its columns in data.{setting}" if setting else ""
        reading.questions.append(
            f"{table.name} has no header: it starts with {columns}.\nAdd a header line{remedy}."
        )
        raise InputError(reading.questions[-1])
    reading.questions.append(
        f"{table.name} has no {role.name} column. Its columns are {columns}.\n"
        f"Set data.{role.setting} to the right one, or add a header line if there is none."
    )
    return table.roles.setdefault(role.name, table.columns[0])
