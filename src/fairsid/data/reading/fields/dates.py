"""Times that are spelled out: ISO 8601, month names, and dates such as 03/04/2025."""

import re
from datetime import datetime

import duckdb

from fairsid.data.reading.reading import Reading, literals, quoted
from fairsid.data.reading.table import Table
from fairsid.errors import InputError

VALID_TIMES = "BETWEEN -2208988800000 AND 7258118400000"  # 1900 to 2200
# BST is British, or Bangladeshi. LIKE spares most rows the regular expression.
_HAS_ZONE_LETTERS = (
    r"written LIKE '% %T%' AND regexp_matches(written, ':\d\d\b.* [A-Z]{2,3}T( \d{4})?\s*$') "
    r"AND NOT regexp_matches(written, 'GMT|:\d\d\S* [-+]\d{4} ')"
)
_CLOCKS = [" %H:%M", " %H:%M:%S", "", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_ZONES = ["%z", " %z", " %Z"]
_NAMED = ["%d {} %y", "%d {} %Y", "{} %d %Y", "%a %d {} %Y", "%A %d {} %Y", "%A {} %d %Y"]
_CERTAIN = [date.format(month) for date in _NAMED for month in ("%b", "%B")] + ["%a %b %d %Y"]
_YEAR_FIRST = ["%Y %m %d", "%Y %b %d", "%Y %B %d"]
_YEAR_FIRST += ["%Y%m%d", "%Y%m%dT%H%M%S", "%Y%m%d%H%M%S", "%Y%m%d%H%M"]
_ORDERS = {
    "day first": ["%d %m %y", "%d %m %Y"],
    "month first": ["%m %d %y", "%m %d %Y"],
    "year first": ["%y %m %d"],
}
# To the three parts of the date with one space between them, then the clock.
_TIDYING = [
    (r"^(\pL+ \pL+ +\d+) (\d+:\d\d:.*) (\d{4})$", r"\1 \3 \2"),  # C and the shell's date
    (r"([-+]\d\d:?\d\d|Z)( [-+A-Z]\w+( m=\S+)?|\[.+\]| \(.+\))$", r"\1"),  # Go, Java, JavaScript
    (r" (GMT|UTC)([-+])", r" \2"),
    (r"(/\d{4}):", r"\1 "),  # A web server's log
    (r"(:\d\d[.,]\d{6})\d+", r"\1"),
    (r"^(\w+)[-/.年] ?(\w+)[-/.月] ?(\d+)[.日T]?", r"\1 \2 \3 "),
    (r"(:\d\d),(\d)", r"\1.\2"),
    (r"(?i)(\d)([ap]m)$", r"\1 \2"),
    (r"(\d)Z$", r"\1+00"),
    (r"^(\d+)\.0$", r"\1"),
    (r"[,\pZ]+", " "),
    (" $", ""),
]


def quick_times(table: Table, sample: str) -> str:
    """SQL for the times in `written` that fit data.time_format or ISO 8601, in milliseconds."""
    reading = table.reading
    # The cast takes 02-03-25 for the year 2, which is not valid and so is read again below.
    moment = "try_cast(written AS TIMESTAMPTZ)"
    if fits_time_format(reading, sample):
        reading.applied |= {"time_format", f"time_format of {table.kind}"}
        moment = f"coalesce({_parse('written', [reading.settings.time_format or ''])}, {moment})"
    return f"CASE WHEN {_HAS_ZONE_LETTERS} THEN NULL ELSE epoch_ms({moment}) END"


def other_times(table: Table) -> str:
    """SQL for the loaded log's `time`, with the spellings that are left in `written` read too."""
    reading, log = table.reading, table.kind
    if not reading.value(f"SELECT 1 FROM {log} WHERE written IS NOT NULL LIMIT 1"):
        return "time"
    zoned = f"SELECT rowid, written FROM {log} WHERE {_HAS_ZONE_LETTERS} ORDER BY rowid LIMIT 1"
    for row, text in reading.rows(zoned):
        raise InputError(
            f"{table.locate(row, text)}: {quoted([text])} names its zone by letters, which several "
            "zones share.\nWrite offsets such as +01:00, or remove the letters and set "
            "data.time_zone."
        )
    plain = "written"
    for pattern, replacement in _TIDYING:
        plain = f"regexp_replace({plain}, '{pattern}', '{replacement}', 'g')"
    # Trying many patterns is slow, so each spelling is read once.
    reading.rows(
        f"CREATE OR REPLACE TABLE spellings AS SELECT written, min(rowid) AS row, {plain} AS plain "
        f"FROM {log} WHERE written IS NOT NULL GROUP BY written"
    )
    # Where the user's pattern reads some dates, the rest may not be read another way.
    is_settled = f"time_format of {log}" in reading.applied
    patterns = ([] if is_settled else _settle_order(table)) + _CERTAIN
    parsed = (
        f"CASE WHEN regexp_matches(plain, '^\\d{{4}}') THEN {_parse('plain', _YEAR_FIRST)} "
        f"ELSE {_parse('plain', patterns)} END"
    )
    readings = f"SELECT written, epoch_ms({parsed}) AS ms FROM spellings"
    found = f"SELECT ms FROM ({readings}) WHERE written = {log}.written AND ms {VALID_TIMES}"
    return f"coalesce(time, ({found}))"


def fits_time_format(reading: Reading, rows: str) -> bool:
    pattern = reading.settings.time_format or ""
    if "%" not in pattern:
        return False
    try:
        query = f"SELECT 1 FROM {rows} WHERE {_parse('written', [pattern])} IS NOT NULL LIMIT 1"
        return bool(reading.value(query))
    except duckdb.Error:
        raise InputError(
            f'data.time_format "{pattern}" is not a valid pattern. An example is "%d/%m/%Y %H:%M".'
        ) from None


def _parse(column: str, dates: list[str]) -> str:
    # Apart, because with a zone in any pattern DuckDB takes 31 February for 3 March.
    local = [date + clock for date in dates for clock in ([""] if "%M" in date else _CLOCKS)]
    zoned = [p + zone for p in local if re.search("%M(?!.*%[zZ])", p) for zone in _ZONES]
    return (
        f"coalesce(try_strptime({column}, {literals(local)})::TIMESTAMPTZ, "
        f"try_strptime({column}, {literals(zoned or local)})::TIMESTAMPTZ)"
    )


def _settle_order(table: Table) -> list[str]:
    """Day or month first? Some date of the file must say, and none may say otherwise."""
    reading = table.reading
    days = reading.rows(
        r"SELECT arg_min(written, row), min(row) AS first, "
        + ", ".join(f"try_strptime(day, {literals(order)})" for order in _ORDERS.values())
        + r" FROM (SELECT *, regexp_extract(plain, '^(\d\d? \d\d? (\d{4}|\d\d))( |$)', 1) AS day"
        " FROM spellings) WHERE day <> '' GROUP BY day ORDER BY first"
    )
    dates = []
    for text, row, *moments in days:
        readings = {order: day for order, day in zip(_ORDERS, moments, strict=True) if day}
        if "-" not in text[:3]:  # Only ISO's dashes ever follow a two-digit year.
            readings.pop("year first", None)
        if readings:
            dates.append((text, row, readings))
    if not dates:
        return []
    possible = list(_ORDERS)
    for text, row, readings in dates:
        if not any(order in readings for order in possible):
            raise InputError(
                f"{table.locate(row, text)}: {quoted([text])} is {next(iter(readings))}, but "
                f"earlier dates are {possible[0]}.\nWrite all dates one way, or set "
                "data.time_format to drop those that do not fit it."
            )
        possible = [order for order in possible if order in readings]
    for text, row, readings in dates:
        dotted = "." in text[:3] and possible[0] == "day first"  # Nobody writes month.day.year.
        if len({readings[order] for order in possible}) > 1 and not dotted:
            days = [(order, readings[order]) for order in possible]
            reading.questions.append(_ambiguous(table, text, row, dict(days)))
            break
    reading.note(table.kind, f"Dates are read {possible[0]}.")
    return _ORDERS[possible[0]]


def _ambiguous(table: Table, text: str, row: int, readings: dict[str, datetime]) -> str:
    first, _, year = re.findall(r"\d+", text)[:3]
    separator = text[len(first)]
    years = len({day.year for day in readings.values()}) > 1
    days = [
        f"{day.day} {day:%B %Y}" if years else f"{day.day} {day:%B}" for day in readings.values()
    ]
    patterns = [_ORDERS[order][-1 if len(year) == 4 else 0] for order in readings]
    return (
        f"{table.locate(row, text)}: {quoted([text])} may be {' or '.join(days)}, and no other "
        "date in the file settles it.\nSet data.time_format to "
        + " or ".join(quoted([pattern.replace(" ", separator)]) for pattern in patterns)
        + "."
    )
