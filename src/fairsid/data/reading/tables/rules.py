"""Dropping the rows of a log that do not count, and stopping when too many are unreadable."""

from collections import Counter
from dataclasses import dataclass

from fairsid.data.reading.reading import literals, quoted
from fairsid.data.reading.table import Table
from fairsid.errors import InputError

MIN_DOUBTED_ROWS = 50


@dataclass(frozen=True)
class Rule:
    """Rows that meet the SQL condition are dropped, and counted under the first such rule."""

    reason: str
    condition: str
    unreadable: str | None = None  # The field at fault, if the row is broken and not unwanted.
    if_most: str | None = None  # The remedy, if dropping most of a log would be a misreading.


def apply_rules(table: Table, rules: list[Rule]) -> None:
    reading, kind = table.reading, table.kind
    verdict = (
        f"CASE {' '.join(f'WHEN {rule.condition} THEN {n}' for n, rule in enumerate(rules))} END"
    )
    unwanted = " OR ".join(f"({rule.condition})" for rule in rules)
    counts = dict(
        reading.rows(
            f"SELECT {verdict}, count(*) FROM {kind} WHERE {unwanted} GROUP BY 1 ORDER BY 1"
        )
    )
    readable = reading.value(f"SELECT count(*) FROM {kind}") - sum(counts.values())
    for n, count in counts.items():
        if rules[n].if_most and count > max(MIN_DOUBTED_ROWS, readable):
            raise InputError(
                f"{table.name}: {count:,} rows would be dropped ({rules[n].reason}), and only "
                f"{readable:,} kept.\n{rules[n].if_most}"
            )
    broken = [n for n in counts if rules[n].unreadable]
    unreadable = {"malformed row": table.malformed} | {rules[n].reason: counts[n] for n in broken}
    if complaint := reading.too_many(unreadable, readable):
        example = table.first_malformed
        if broken and max(counts[n] for n in broken) > table.malformed:
            worst = max(broken, key=counts.__getitem__)
            example = _example(table, rules[worst], f"{verdict} = {worst}")
        raise InputError(f"{example}\n{complaint}")
    dropped: Counter[str] = Counter()
    for n, count in counts.items():
        dropped[rules[n].reason] += count
    dropped["malformed row"] = table.malformed
    if not readable:
        reasons = ", ".join(f"{reason}: {n:,}" for reason, n in dropped.items() if n)
        raise InputError(
            f"{table.name}: every row was dropped ({reasons}).\nCheck the columns and the settings."
            if reasons
            else f"{table.name} has a header but no rows. Export it again."
        )
    for reason, count in dropped.items():
        reading.drop(kind, reason, count)
    ignored = reading.settings.ignore_items
    seen = (
        reading.rows(f"SELECT DISTINCT item_id FROM {kind} WHERE item_id IN {literals(ignored)}")
        if ignored
        else []
    )
    if absent := [item for item in ignored if (item,) not in seen]:
        reading.note(kind, f"No row has the item {quoted(absent)}, which data.ignore_items names.")
    if counts:
        reading.rows(f"DELETE FROM {kind} WHERE {unwanted}")


def _example(table: Table, rule: Rule, condition: str) -> str:
    [(row, value, user)] = table.reading.rows(
        f"SELECT rowid, {rule.unreadable}, user_id FROM {table.kind} WHERE {condition} "
        "ORDER BY rowid LIMIT 1"
    )
    shown = "" if value is None else f" {quoted([value])}"
    hint = " Set data.time_format to its pattern." if value and rule.unreadable == "written" else ""
    return f"{table.locate(row, value or user)}: {rule.reason}{shown}.{hint}"
