"""Times, however they are written, as milliseconds since 1970 in UTC."""

import re
from datetime import datetime, timedelta

from fairsid.data.reading.columns import find_column, matching
from fairsid.data.reading.dates import fits_time_format, spelled_times
from fairsid.data.reading.reading import quoted
from fairsid.data.reading.roles import TIME
from fairsid.data.reading.settings import TIME_UNITS
from fairsid.data.reading.table import Table
from fairsid.errors import InputError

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
_EXCEL_1990, _EXCEL_2100 = 32874, 73051
VALID_TIMES = "BETWEEN -2208988800000 AND 7258118400000"  # 1900 to 2200


def time_text(table: Table) -> str | None:
    """SQL for the time as text, joining a column of dates with a column of clock times."""
    settings = table.reading.settings
    candidates = matching(table.columns, "|".join(TIME.spellings))
    clocks = [name for name in candidates if _CLOCK.fullmatch(table.peek(name))]
    column = find_column(table, TIME, [name for name in table.columns if name not in clocks])
    if column is None:
        if settings.time_column is None:
            _ask_about_likely_times(table)
        return None
    if len(clocks) == 1 and column not in clocks and ":" not in table.peek(column):
        table.reading.columns[table.kind]["clock"] = clocks[0]
        return f"{table.text(column)} || coalesce(' ' || {table.text(clocks[0])}, '')"
    return table.text(column)


def read_times(table: Table, raw: str) -> str:
    """SQL to select the column `time` of the table `raw` as `ms`, NULL where unreadable."""
    reading = table.reading
    setting = reading.settings.time_format
    sample = f"(SELECT time FROM {raw} WHERE time IS NOT NULL LIMIT 10000)"
    [(numeric, compact, median)] = reading.rows(
        "SELECT avg((number(time) IS NOT NULL)::INT) > 0.5, "
        f"avg(regexp_full_match(time, ?)::INT) > 0.9, median(number(time)) FROM {sample}",
        _COMPACT_DATE,
    )
    if numeric and setting in TIME_UNITS:
        reading.time_format_used = True
        formula = _FROM_UNIT[setting]
    elif not numeric or compact or fits_time_format(reading, sample):
        return f"{spelled_times(table, raw)} AS ms"
    elif median >= 1e8:
        formula = _FROM_ANY_UNIT
    elif (
        reading.value(f"SELECT min(number(time)) FROM {raw}") > _EXCEL_1990 and median < _EXCEL_2100
    ):
        reading.note(table.kind, "The times are read as a spreadsheet's day numbers.")
        formula = _FROM_UNIT["excel"]
    else:
        reading.note(table.kind, "The times are too small for dates, and are read as seconds.")
        formula = _FROM_UNIT["s"]
    return f"number(time) AS units, try_cast({formula.format('units')} AS BIGINT) AS ms"


def iso(milliseconds: int) -> str:
    moment = datetime(1970, 1, 1) + timedelta(milliseconds=milliseconds)
    return moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds") + "Z"


def _ask_about_likely_times(table: Table) -> None:
    """Falling back to file order beside a column of times would be a silent misread."""
    taken = table.reading.columns.get(table.kind, {}).values()
    unknown = [c for c in table.columns[:50] if c not in taken and not matching([c], ".*(id|no)")]
    if likely := [c for c in unknown if _LOOKS_LIKE_A_TIME.fullmatch(table.peek(c))]:
        raise InputError(
            f"{table.name}: no column has a usual name for the time, but {quoted(likely)} may "
            "hold it.\nSet data.time_column to the right one, or to none to use the file's order."
        )
