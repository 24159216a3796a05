"""Times that are spelled out: ISO 8601, month names, and dates such as 03/04/2025."""

import re
from datetime import datetime

import duckdb

from fairsid.data.reading.reading import Reading, literals, quoted
from fairsid.data.reading.table import Table
from fairsid.errors import InputError

_CLOCKS = [" %H:%M", " %H:%M:%S", "", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_ZONES = ["%z", " %z", " %Z"]
_NAMED = ["%d {} %y", "%d {} %Y", "{} %d %Y", "%a %d {} %Y", "%A %d {} %Y", "%A {} %d %Y"]
_CERTAIN = [date.format(month) for date in _NAMED for month in ("%b", "%B")] + ["%a %b %d %Y"]
_YEAR_FIRST = ["%Y %m %d", "%Y%m%d", "%Y%m%dT%H%M%S", "%Y%m%d%H%M%S", "%Y%m%d%H%M"]
_ORDERS = {
    "day first": ["%d %m %y", "%d %m %Y"],
    "month first": ["%m %d %y", "%m %d %Y"],
    "year first": ["%y %m %d"],
}
# DuckDB's cast would take 02-03-25 for the year 2.
_ISO = r"CASE WHEN regexp_matches(time, '^\d{4}[-/]') THEN try_cast(time AS TIMESTAMPTZ) END"
# To the three parts of the date with one space between them, then the clock.
_TIDYING = [
    (r"^(\w+)[-/.年] ?(\w+)[-/.月] ?(\d+)[.日T]?", r"\1 \2 \3 "),
    (r"(:\d\d),(\d)", r"\1.\2"),
    (r"(?i)(\d)([ap]m)$", r"\1 \2"),
    (r"(\d)Z$", r"\1+00"),
    (r"^(\d+)\.0$", r"\1"),
    (r"[,\pZ]+", " "),
    (" $", ""),
]


def spelled_times(table: Table, raw: str) -> str:
    """SQL for the column `time` of the table `raw` in milliseconds, NULL where unreadable."""
    reading = table.reading
    chosen = "NULL"
    if fits_time_format(reading, raw):
        reading.time_format_used = True
        chosen = _parse("time", [reading.settings.time_format or ""])
    quick = f"epoch_ms(coalesce({chosen}, {_ISO}))"
    if not reading.value(f"SELECT 1 FROM {raw} WHERE time IS NOT NULL AND {quick} IS NULL LIMIT 1"):
        return quick
    # Trying many patterns is slow, so each spelling is read once.
    plain = "time"
    for pattern, replacement in _TIDYING:
        plain = f"regexp_replace({plain}, '{pattern}', '{replacement}', 'g')"
    reading.rows(
        f"CREATE OR REPLACE TABLE spellings AS SELECT time, row, {plain} AS plain FROM "
        f"(SELECT time, min(rowid) AS row FROM {raw} WHERE {quick} IS NULL GROUP BY time)"
    )
    patterns = _CERTAIN + (_settle_order(table) if chosen == "NULL" else [])
    parsed = (
        f"CASE WHEN regexp_matches(plain, '^\\d{{4}}') THEN {_parse('plain', _YEAR_FIRST)} "
        f"ELSE {_parse('plain', patterns)} END"
    )
    return (
        f"coalesce({quick}, (SELECT epoch_ms({parsed}) FROM spellings s WHERE s.time = {raw}.time))"
    )


def fits_time_format(reading: Reading, rows: str) -> bool:
    pattern = reading.settings.time_format or ""
    if "%" not in pattern:
        return False
    try:
        query = f"SELECT 1 FROM {rows} WHERE {_parse('time', [pattern])} IS NOT NULL LIMIT 1"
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
        r"SELECT arg_min(time, row), min(row) AS first, "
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
            raise _ambiguous(table, text, row, {order: readings[order] for order in possible})
    reading.note(table.kind, f"Dates are read {possible[0]}.")
    return _ORDERS[possible[0]]


def _ambiguous(table: Table, text: str, row: int, readings: dict[str, datetime]) -> InputError:
    first, _, year = re.findall(r"\d+", text)[:3]
    separator = text[len(first)]
    years = len({day.year for day in readings.values()}) > 1
    days = [f"{day.day} {day:%B}" + f" {day.year}" * years for day in readings.values()]
    patterns = [_ORDERS[order][-1 if len(year) == 4 else 0] for order in readings]
    return InputError(
        f"{table.locate(row, text)}: {quoted([text])} may be {' or '.join(days)}, and no other "
        "date in the file settles it.\nSet data.time_format to "
        + " or ".join(quoted([pattern.replace(" ", separator)]) for pattern in patterns)
        + "."
    )
