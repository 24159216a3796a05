"""Times, however they are written, as milliseconds since 1970 in UTC."""

import re
from datetime import datetime, timedelta
from itertools import takewhile

from fairsid.data.reading.fields.columns import find_column, matching
from fairsid.data.reading.fields.dates import VALID_TIMES, fits_time_format, quick_times
from fairsid.data.reading.fields.roles import DEED, TIME
from fairsid.data.reading.reading import literals, quoted
from fairsid.data.reading.settings import TIME_UNITS
from fairsid.data.reading.table import Table

_CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?(\s?[ap]m)?", re.IGNORECASE)
_LOOKS_LIKE_A_TIME = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?[./]\d\d?[./]\d{4}.*|1[0-9]{9}(\d{3})?")
_FROM_UNIT = {
    "s": "{} * 1000",
    "ms": "{}",
    "us": "{} / 1000",
    "ns": "{} / 1000000",
    "excel": "try(epoch_ms(epoch_ms(round(({} - 25569) * 86400)::BIGINT * 1000)::TIMESTAMPTZ))",
}
# Since 1973, each unit has sizes of its own, so a log may even mix them.
_FROM_ANY_UNIT = (
    "CASE WHEN {0} <= 0 THEN NULL WHEN {0} < 1e11 THEN {0} * 1000 WHEN {0} < 1e14 THEN {0} "
    "WHEN {0} < 1e17 THEN {0} / 1000 ELSE {0} / 1000000 END"
)
_COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?(\.0)?"
LEAST_DATE_SECONDS = 1e8  # 1973. Smaller times count from some other start, or only give an order.
_SEQUENCE = "order(number|num|no|nr|seq(uence)?)|seq(uence)?(no|number)?"
_PARTS = ("year", "month", "day", "hour", "minute", "second")
_EXCEL_1990, _EXCEL_2100 = 32874, 73051


def time_text(table: Table) -> str | None:
    """SQL for the time as text, joining a column of dates with a column of clock times."""
    settings = table.reading.settings
    candidates = matching(table.columns, TIME.pattern)
    clocks = [name for name in candidates if _CLOCK.fullmatch(_first_value(table, name))]
    column = find_column(table, TIME, [name for name in table.columns if name not in clocks])
    parts = [*takewhile(bool, (matching(table.columns, f"{DEED}?{p}") for p in _PARTS))]
    if len(parts) >= 3 and settings.time_column is None and column is None:
        names = [found[0] for found in parts]
        table.roles.update(zip(_PARTS, names, strict=False))
        cells = [f"regexp_replace({table.text(name)}, '[.,]0$', '')" for name in names]
        year, month, day, *clock = [*cells, "'0'", "'0'", "'0'"][:6]
        return f"{year} || '-' || {month} || '-' || {day} || ' ' || " + " || ':' || ".join(clock)
    if column is None:
        if settings.time_column is None:
            _ask_about_likely_times(table)
        return None
    if len(clocks) == 1 and column not in clocks and ":" not in _first_value(table, column):
        table.roles["clock"] = clocks[0]
        return f"{table.text(column)} || coalesce(' ' || {table.text(clocks[0])}, '')"
    return f"{table.raw(column)}::VARCHAR"  # Casts pass over spaces, and trimming is slow.


def sequence_text(table: Table) -> str | None:
    """SQL for the number that gives the order of a log with no times."""
    item = table.text(table.roles["item_id"])
    for column in [] if table.reading.settings.time_column else matching(table.columns, _SEQUENCE):
        cells = table.peek(f"if({item} ISNULL, NULL, coalesce({table.text(column)}, '-'))", 1000)
        if sum(bool(re.fullmatch(r"#?\d+(\.0)?", cell)) for cell in cells) > 0.8 * len(cells):
            table.roles["sequence"] = column
            return f"ltrim({table.text(column)}, '#')"
    return None


def time_selections(table: Table, text: str) -> list[str]:
    """Steps for `Table.load` that read the column `written` in the way its first values suggest.

    They add `time` in milliseconds, and leave in `written` only what they could not read.
    """
    sample = f"(SELECT unnest({literals(table.peek(text, 1000))}) AS written)"
    if formula := _unit_formula(table, sample):
        steps = ["*, number(written) AS time", f"* REPLACE ({formula.format('time')} AS time)"]
    else:
        steps = [f"*, {quick_times(table, sample)} AS time"]
    return [
        *steps,
        f"* REPLACE (CASE WHEN time {VALID_TIMES} THEN time::BIGINT END AS time)",
        "* REPLACE (CASE WHEN time IS NULL THEN cell(written) END AS written)",
    ]


def _unit_formula(table: Table, sample: str) -> str | None:
    """The formula for milliseconds, if the times are counts of some unit."""
    reading = table.reading
    setting = reading.settings.time_format
    [(numeric, compact, least, median)] = reading.rows(
        "SELECT avg((n IS NOT NULL)::INT) > 0.5, avg(regexp_full_match(written, ?)::INT) > 0.9, "
        f"min(n), median(n) FROM (SELECT written, number(written) AS n FROM {sample})",
        _COMPACT_DATE,
    )
    if numeric and setting in TIME_UNITS:
        reading.applied.add("time_format")
        return _FROM_UNIT[setting]
    if not numeric or compact or fits_time_format(reading, sample):
        return None
    if median >= LEAST_DATE_SECONDS:
        return _FROM_ANY_UNIT
    if least > _EXCEL_1990 and median < _EXCEL_2100:
        reading.note(table.kind, "The times are read as a spreadsheet's day numbers.")
        return _FROM_UNIT["excel"]
    reading.note(table.kind, "The times are too small for dates, and are read as seconds.")
    reading.summary.has_dates = False
    return _FROM_UNIT["s"]


def _first_value(table: Table, column: str) -> str:
    return "".join(table.peek(table.raw(column), 1))


def iso(milliseconds: int) -> str:
    moment = datetime(1970, 1, 1) + timedelta(milliseconds=milliseconds)
    return moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds") + "Z"


def _ask_about_likely_times(table: Table) -> None:
    """Falling back to file order beside a column of times would be a silent misread."""
    taken = table.roles.values()
    unknown = [c for c in table.columns[:50] if c not in taken and not matching([c], ".*(id|no)")]
    if likely := [c for c in unknown if _LOOKS_LIKE_A_TIME.fullmatch(_first_value(table, c))]:
        table.reading.questions.append(
            f"{table.name}: no column has a usual name for the time, but {quoted(likely)} may "
            "hold it.\nSet data.time_column to the right one, or to none to use the file's order."
        )
