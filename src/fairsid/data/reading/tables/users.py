"""The users file: the attributes that many users share."""

import numpy as np

from fairsid.data.reading.fields.cells import is_missing, typed
from fairsid.data.reading.fields.columns import matching, need_column, spelled, surest_column
from fairsid.data.reading.fields.roles import USER
from fairsid.data.reading.reading import quoted
from fairsid.data.reading.table import Table
from fairsid.data.reading.tables.keyed import load_keyed
from fairsid.data.reading.tables.rules import Rule
from fairsid.data.segments import Attribute, Segments, value_name
from fairsid.errors import InputError

# A rarer value says little, and could point to a person.
MIN_USERS, MAX_VALUES, MAX_ATTRIBUTES, BANDS = 5, 256, 8, 8
_CODES = ".*(code|id|zip|pin|type|group|region|store)"
# Totals as of the export tell what a user did later, which training would come to rely on.
_HINDSIGHT = (
    "(n|num|last|total|avg|average|lifetime).*(order|purchase|spen|visit|login|value|seen|activ).*"
    "|.*((?<!ac)(?<!dis)count|total|ltv|clv|churn(ed)?|updatedat)|rfm.*"
    "|orders|purchases|visits|sessions|revenue|spen[dt]|recency|frequency|monetary"
)


def id_column(table: Table) -> str:
    """It does not depend on the log, so that forgetting a user finds the same column."""
    named = table.reading.settings.user_column or USER.name
    found = surest_column(table, table.columns, [spelled(named), *USER.spellings, "id"])
    return table.roles.setdefault("user_id", found or need_column(table, USER))


def read_users(table: Table) -> Segments:
    reading, user = table.reading, id_column(table)
    names = sorted(set(filter(None, table.columns)) - {user, *matching(table.columns, _HINDSIGHT)})
    cells = {f"a{n}": table.text(name) for n, name in enumerate(names)}
    load_keyed(table, "user_id", user, cells, Rule("no user", "user_id ISNULL"))
    if not reading.value("SELECT count(*) FROM users SEMI JOIN events_users USING (user_id)"):
        raise InputError(
            f'{table.name}: no id in "{user}" is a user of the log.\n'
            "Export both files with the same ids, as text."
        )
    # Of a user's rows the first by content wins, never by position.
    rows = reading.db.sql("SELECT DISTINCT ON (user_id) * FROM users ORDER BY ALL").to_arrow_table()
    found = [_attribute(name, rows[f"a{n}"].to_pylist()) for n, name in enumerate(names)]
    kept = [read for read in found if read][:MAX_ATTRIBUTES]
    if not kept:
        raise InputError(
            f"{table.name} has no attribute that users share, such as a country or an age. "
            f"Its columns are {quoted(table.columns, 30)}.\nAdd one, or leave the file out."
        )
    table.roles.update({f"attribute {attribute.name}": attribute.name for attribute, _ in kept})
    reading.summary.described_users = len(rows)
    codes = np.array([codes for _, codes in kept], np.int32).T
    return Segments([attribute for attribute, _ in kept], rows["user_id"].combine_chunks(), codes)


def _attribute(name: str, cells: list[str | None]) -> tuple[Attribute, list[int]] | None:
    column = typed(cells) or [None if is_missing(cell) else cell for cell in cells]
    names = {value: value_name(value) for value in set(column) if value is not None}
    values, counts = np.unique([names[v] for v in column if v is not None], return_counts=True)
    is_number = all(isinstance(value, float) for value in names)
    if is_number and len(values) > 2 * BANDS and not matching([name], _CODES):
        numbers = [value for value in column if isinstance(value, float)]
        edges = np.unique(np.quantile(numbers, np.arange(1, BANDS) / BANDS))
        attribute = Attribute(name=name, edges=edges.tolist())
    else:
        shared = np.argsort(-counts, kind="stable")[: min(MAX_VALUES, (counts >= MIN_USERS).sum())]
        if len(values) < 2 or counts[shared].sum() < counts.sum() / 2:
            return None
        attribute = Attribute(name=name, values=sorted(values[shared].tolist()))
    codes = {value: attribute.code(value) for value in names}
    return attribute, [-1 if value is None else codes[value] for value in column]
