"""Dropping the rows of a log that do not count, and stopping when too many are unreadable."""

from dataclasses import dataclass

from fairsid.data.reading.reading import quoted
from fairsid.data.reading.table import Table
from fairsid.errors import InputError


@dataclass(frozen=True)
class Rule:
    """Rows that meet the SQL condition are dropped, and counted under the first such rule."""

    reason: str
    condition: str
    unreadable: str | None = None  # The field at fault, if the row is broken and not unwanted.


def drop_by_verdict(table: Table, rules: list[Rule]) -> None:
    """The log's column `verdict` is the index of the rule that drops each row, or NULL."""
    reading, kind = table.reading, table.kind
    counts = dict(reading.rows(f"SELECT verdict, count(*) FROM {kind} GROUP BY 1 ORDER BY 1"))
    readable = counts.pop(None, 0)
    broken = [verdict for verdict in counts if rules[verdict].unreadable]
    unreadable = {"malformed row": table.malformed} | {rules[n].reason: counts[n] for n in broken}
    if complaint := reading.too_many(unreadable, readable):
        example = table.first_malformed
        if broken and max(counts[n] for n in broken) > table.malformed:
            example = _example(table, max(broken, key=counts.__getitem__), rules)
        raise InputError(f"{example}\n{complaint}")
    dropped = {rules[n].reason: count for n, count in counts.items()} | unreadable
    if not readable:
        reasons = ", ".join(f"{reason}: {n:,}" for reason, n in dropped.items() if n)
        raise InputError(
            f"{table.name}: every row was dropped ({reasons}).\nCheck the columns and the settings."
            if reasons
            else f"{table.name} has a header but no rows. Export it again."
        )
    for reason, count in dropped.items():
        reading.drop(kind, reason, count)
    if reading.settings.ignore_items:
        seen = set(reading.rows(f"SELECT DISTINCT item_id FROM {kind} WHERE verdict IS NOT NULL"))
        if absent := [item for item in reading.settings.ignore_items if (item,) not in seen]:
            reading.note(
                kind, f"No row has the item {quoted(absent)}, which data.ignore_items names."
            )
    reading.rows(f"DELETE FROM {kind} WHERE verdict IS NOT NULL")


def _example(table: Table, verdict: int, rules: list[Rule]) -> str:
    rule = rules[verdict]
    [(row, value, other)] = table.reading.rows(
        f"SELECT rowid, {rule.unreadable}, coalesce(time, user_id) FROM raw "
        f"WHERE rowid = (SELECT min(row) FROM {table.kind} WHERE verdict = {verdict})"
    )
    shown = "" if value is None else f" {quoted([value])}"
    hint = " Set data.time_format to its pattern." if value and rule.unreadable == "time" else ""
    return f"{table.locate(row, value or other)}: {rule.reason}{shown}.{hint}"
