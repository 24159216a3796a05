"""Which column plays which role, by its usual names or by a setting."""

import re
import unicodedata
from collections.abc import Iterable

from fairsid.data.reading.reading import quoted
from fairsid.data.reading.roles import (
    CATALOGUE_ID,
    ITEM,
    LABEL,
    POSITION,
    REQUEST,
    SCORE,
    SESSION,
    TIME,
    TITLE,
    USER,
    Role,
)
from fairsid.data.reading.settings import NO_COLUMN, DataSettings
from fairsid.data.reading.table import Table
from fairsid.errors import InputError

HEADER_ROWS = 30  # How far down a header is looked for.


def snake_case(name: str) -> str:
    bare = re.sub(r":(token|float)(_seq)?$| \(\d+\)$", "", name.strip())
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", bare).casefold()).strip("_")


def fold(name: str) -> str:
    """Drop what spellings of one name differ by: case, punctuation, RecBole's :type."""
    return snake_case(name).replace("_", "")


def matching(columns: Iterable[str], pattern: str) -> list[str]:
    return [column for column in columns if re.fullmatch(pattern, fold(column))]


def header_score(names: list[str], kind: str, settings: DataSettings) -> int:
    """How much a row looks like the header: the number of roles that it names."""
    roles = [CATALOGUE_ID, TITLE] if kind == "items" else [USER, SESSION, ITEM, TIME]
    roles += [POSITION] * (kind == "impressions")
    roles = {"scores": [SCORE, LABEL], "recommendations": [REQUEST, USER, ITEM]}.get(kind, roles)
    folded = {fold(name) for name in names}
    named = sum(
        fold(getattr(settings, role.setting, None) or "?") in folded - {""}
        or any(re.fullmatch("|".join(role.spellings), name) for name in folded)
        for role in roles
    )
    # "Product,All" above a catalogue names a role too, but the header is wider.
    return named and named * 10 + min(len(folded - {""}), 9)


def named_column(table: Table, setting: str, name: str) -> str:
    if name in table.columns:
        return name
    if found := matching(table.columns, re.escape(fold(name))):
        return _only(table, setting, found)
    raise InputError(
        f'{table.name} has no column "{name}", which data.{setting} names.\n'
        f"Its columns are {quoted(table.columns, 30)}."
    )


def find_column(table: Table, role: Role, among: list[str] | None = None) -> str | None:
    """The column in this role, recorded for the summary."""
    reading = table.reading
    among = table.columns if among is None else among
    name = getattr(reading.settings, role.setting)
    if name == NO_COLUMN:
        return None
    # The two logs share their settings, and only one of them may need this one.
    shared = table.kind == "impressions" and role.name in reading.columns.get("events", {})
    binding = reading.strict and not shared
    if name is not None and (binding or matching(table.columns, re.escape(fold(name)))):
        column = named_column(table, role.setting, name)
    elif found := next(filter(None, (matching(among, s) for s in role.spellings)), None):
        column = _only(table, role.setting, found)
        others = [c for c in matching(among, "|".join(role.spellings)) if c != column]
        if others and role in (USER, ITEM, CATALOGUE_ID, TIME):
            choice = f'{role.name} is "{column}", not {quoted(others)}.'
            reading.note(table.kind, f"{choice} Set data.{role.setting} to change that.")
    else:
        return None
    reading.columns.setdefault(table.kind, {})[role.name] = column
    return column


def need_column(table: Table, role: Role, among: list[str] | None = None) -> str:
    if column := find_column(table, role, among):
        return column
    raise InputError(
        f"{table.name} has no {role.name} column. Its columns are {quoted(table.columns, 30)}.\n"
        f"Set data.{role.setting} to the right one, or add a header line if there is none."
    )


def _only(table: Table, setting: str, found: list[str]) -> str:
    if len(found) > 1:
        raise InputError(
            f"{table.name}: more than one column could be meant: {quoted(found)}.\n"
            f"Set data.{setting} to the right one."
        )
    return found[0]
