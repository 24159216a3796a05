"""Dropping the rows that do not count, and stopping when too many are unreadable."""

import math
from collections import Counter
from dataclasses import dataclass

from fairsid.data.reading.reading import quoted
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
    dropped: Counter[str] = Counter()
    for n, count in counts.items():
        dropped[rules[n].reason] += count
    dropped["malformed row"] = table.malformed
    broken = [n for n in counts if rules[n].unreadable]
    bad = table.malformed + sum(counts[n] for n in broken)
    allowed = math.ceil(reading.settings.max_unreadable_share * (bad + readable))
    if bad > allowed or (bad and not readable):
        example, worst = table.first_malformed, max(broken, key=counts.__getitem__, default=None)
        if worst is not None and counts[worst] > table.malformed:
            example = _example(table, rules[worst], f"{verdict} = {worst}")
        reasons = _listed(dropped, ["malformed row", *(rules[n].reason for n in broken)])
        raise InputError(
            f"{example}\n{bad:,} of {bad + readable:,} rows cannot be read ({reasons}).\n"
            "Correct them, or raise data.max_unreadable_share to go on without them."
        )
    if not readable:
        reasons = _listed(dropped, list(dropped))
        raise InputError(
            f"{table.name}: every row was dropped ({reasons}).\nCheck the columns and the settings."
            if reasons
            else f"{table.name} has a header but no rows. Export it again."
        )
    for reason, count in dropped.items():
        reading.drop(kind, reason, count)
    if counts:
        reading.rows(f"DELETE FROM {kind} WHERE {unwanted}")


def _listed(dropped: Counter[str], reasons: list[str]) -> str:
    return ", ".join(f"{reason}: {dropped[reason]:,}" for reason in reasons if dropped[reason])


def _example(table: Table, rule: Rule, condition: str) -> str:
    [(row, value, user)] = table.reading.rows(
        f"SELECT rowid, {rule.unreadable}, {'NULL' if table.kind == 'items' else 'user_id'} "
        f"FROM {table.kind} WHERE {condition} ORDER BY rowid LIMIT 1"
    )
    shown = "" if value is None else f" {quoted([value])}"
    hint = " Set data.time_format to its pattern." if value and rule.unreadable == "written" else ""
    return f"{table.locate(row, value or user)}: {rule.reason}{shown}.{hint}"
