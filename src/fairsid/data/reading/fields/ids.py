"""Ids stay exactly as written, unless a data frame or a spreadsheet has visibly changed them."""

from uuid import UUID

from fairsid.data.reading.reading import Reading, literals, quoted
from fairsid.data.reading.table import Table
from fairsid.errors import InputError

MAX_ID_LENGTH = 1_000
# In the very case that exporters write, since NAN or Nan may be a real id.
_PLACEHOLDERS = ["NULL", "null", "None", "NaN", "nan", "N/A", "n/a", "#N/A", "\\N"]
_PLACEHOLDERS += ["undefined", "(not set)"]
GUESTS = ["guest", "anonymous"]
# With many rows, these mean no user too. The last may be real ids, unless they are giants.
_LIKELY_GUESTS = ["-1", "-1.0", "-1,0", "-", "?", "n.a.", "n/a", "none", "null", "nil", "unknown"]
_LIKELY_GUESTS += ["anon", "nobody", "visitor", "guest_user", "gast", "<na>", str(UUID(int=0))]
PERHAPS_GUESTS = [*_LIKELY_GUESTS, "na", "0.0", "0,0", *("0" * n for n in range(1, 13))]
_GIANT_ROWS, _GIANT_FACTOR, _BUSY_QUANTILE = 10, 3, 0.999
_LAST_LINE = r"(?i)```|(grand )?totals?:?|summe:?|gesamt:?"
_FAULTS = {
    f"length(id) > {MAX_ID_LENGTH}": f"is over the limit of {MAX_ID_LENGTH:,} characters.\n"
    "Check that this is the column of ids.",
    "contains(id, chr(10))": "holds a line break.\nLook for a stray quote on this line.",
    r"contains(id, '+') AND regexp_full_match(id, '\d(\.\d+|,\d+)?[eE]\+\d\d')": "is a long id "
    "that was rounded as a number.\nExport the file again with this column as text.",
    """starts_with(id, '{"') OR starts_with(id, '[') AND json_valid(id)""": "is a list or a "
    "record, not an id.\nExport one row for each id, with the id in a column of its own.",
}


def is_placeholder(column: str) -> str:
    """SQL for whether a cell holds what some exporter writes for no value."""
    return f"{column} IN {literals(_PLACEHOLDERS)}"


def may_be_nobody(table: Table, column: str) -> str:
    """SQL for whether a cell could mean no user, however many rows have it."""
    names = [*GUESTS, *PERHAPS_GUESTS, *_PLACEHOLDERS, *table.reading.settings.guest_ids]
    return f"({column} ISNULL OR lower({column}) IN {literals(map(str.lower, names))})"


def guest_ids(table: Table, role: str) -> list[str]:
    """The ids in this column of the log that mean no user, in lower case."""
    reading, perhaps = table.reading, f"lower({role}) IN {literals(PERHAPS_GUESTS)}"
    sizes = f"SELECT {role}, count(*) AS n FROM {table.kind} WHERE NOT {is_placeholder(role)}"
    if not (found := reading.rows(f"{sizes} AND {perhaps} GROUP BY 1 HAVING n >= {_GIANT_ROWS}")):
        return GUESTS
    others = f"{sizes} AND NOT {perhaps} AND lower({role}) NOT IN {literals(GUESTS)} GROUP BY 1"
    busy = reading.value(f"SELECT quantile_disc(n, {_BUSY_QUANTILE}) FROM ({others})")
    giants = sorted(
        name
        for name, rows in found
        if name.lower() in _LIKELY_GUESTS or (busy and rows > _GIANT_FACTOR * busy)
    )
    if giants:
        remedy = "data.guest_ids names others."
        reading.note(
            table.kind, f"So many rows have {quoted(giants)} that it means no user. {remedy}"
        )
    return [*GUESTS, *map(str.lower, giants)]


def drop_non_data(table: Table, id_columns: dict[str, str]) -> None:
    """Delete a row of totals at the end, and the headers of files that were joined.

    id_columns: the user's name for each id column of the loaded table.
    """
    reading, raw = table.reading, table.kind
    ids = ", ".join(id_columns)
    last = reading.value(f"SELECT max(rowid) FROM {raw} WHERE coalesce({ids}) IS NOT NULL")
    totals = " OR ".join(f"regexp_full_match({column}, ?)" for column in id_columns)
    if table.lines is None or last is None:
        return
    query = f"DELETE FROM {raw} WHERE rowid = {last} AND ({totals})"
    reading.drop(table.kind, "row of totals", reading.value(query, *[_LAST_LINE] * len(id_columns)))
    headers = " AND ".join(f"{column} = ?" for column in id_columns)
    count = reading.value(f"DELETE FROM {raw} WHERE {headers}", *id_columns.values())
    reading.drop(table.kind, "repeated header", count)


def exact_id(table: Table, column: str, name: str) -> str:
    """SQL for the ids, less the ".0" that a data frame gives whole numbers with gaps."""
    if (ids := without_point_zero(table.reading, table.kind, column)) != column:
        table.reading.note(table.kind, f'Every id in "{name}" ends in ".0", which was removed.')
    return ids


def without_point_zero(reading: Reading, raw: str, column: str) -> str:
    values = f"SELECT 1 FROM {raw} WHERE NOT {is_placeholder(column)}"
    other = rf"{values} AND NOT regexp_full_match({column}, '-?\d+[.,]0') LIMIT 1"
    whole = not reading.value(other) and reading.value(f"{values} LIMIT 1")
    return f"regexp_replace({column}, '[.,]0$', '')" if whole else column


def check_ids(table: Table, ids: str, rows: str, column: str) -> None:
    """Refuse damaged ids. `ids` selects the distinct ones; the table `rows` holds them."""
    reading = table.reading
    for fault, explanation in _FAULTS.items():
        damaged = f"SELECT id FROM ({ids}) AS distinct_ids(id) WHERE {fault}"
        if reading.value(f"SELECT 1 FROM ({damaged}) LIMIT 1"):
            [(row, value)] = reading.rows(
                f"SELECT rowid, {column} FROM {rows} WHERE {column} IN ({damaged}) "
                "ORDER BY rowid LIMIT 1"
            )
            raise InputError(f"{table.locate(row, value)}: {quoted([value])} {explanation}")
