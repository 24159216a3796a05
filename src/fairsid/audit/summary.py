"""An audit in plain words, with which both the report and the terminal open."""

from fairsid.audit.results import OURS, Audit, ListAudit, ListQuality, Verdict

STANDINGS = {
    "better": "It is more accurate than",
    "inconclusive": "The log cannot tell it from",
    "worse": "It is less accurate than",
}


def headline(audit: ListAudit, verdict: Verdict | None) -> str:
    """Whether to ship it, and why."""
    if verdict and not verdict.approved:
        return f"Do not ship it. {verdict.reasons[0].partition(': ')[0].rstrip('.')}."
    best = audit.best_baseline
    standing = f'{STANDINGS[best.outcome]} the best simple rule, "{best.rival}"'
    if audit.model == audit.baselines[best.rival]:
        standing = f'Its lists are those of the best simple rule, "{best.rival}"'
    if not verdict:
        return f"{standing}."
    excuse = ", but not surely by more than you allow" if best.outcome == "worse" else ""
    return f"Ship it. {standing}{excuse}."


def findings(audit: ListAudit) -> list[str]:
    """A version that was audited before a figure existed has no sentence on it."""
    ours, name = audit.model, audit.best_baseline.rival
    lines = _what_is_chosen(ours, audit.baselines[name], name) + _repeats(ours)
    if isinstance(audit, Audit):
        ratio = audit.calibration[0].methods[OURS].observed_over_expected
        lines += _fairness(ours, audit.undebiased)
        lines.append(f"For every 100 hits that its probabilities promised, {100 * ratio:.0f} came.")
        lines += _freshness(audit)
    return lines


def duration(hours: float) -> str:
    count, unit = (hours / 24, "day") if hours >= 48 else (hours, "hour")
    count, unit = (60 * hours, "minute") if hours < 1 else (count, unit)
    return f"{count:.0f} {unit}{'s' * (round(count) != 1)}"


def _what_is_chosen(ours: ListQuality, rule: ListQuality, name: str) -> list[str]:
    if ours.hits is None:
        return []
    lines = [
        f"Of ten recommended items, users chose {ours.hits:.2f} on their next visit, against "
        f'{rule.hits:.2f} for "{name}".'
    ]
    if ours.worth is not None and rule.worth is not None:
        lines.append(
            f"At catalogue prices, one of each, that is {100 * ours.worth:,.0f} for 100 lists, "
            f"against {100 * rule.worth:,.0f}. Only an A/B test shows how much of it lists add."
        )
    return lines


def _repeats(ours: ListQuality) -> list[str]:
    if not (repeats := ours.repeats) or not repeats.slots:
        return []
    return [
        f"{repeats.slots:.0%} of the slots hold items that the user already knows, which are "
        f"{repeats.targets:.0%} of their choices. The lists find {repeats.recall or 0:.0%} of "
        f"those, and {repeats.new_to_user_recall or 0:.0%} of the choices that are new to them."
    ]


def _fairness(ours: ListQuality, plain: ListQuality) -> list[str]:
    if ours.demand_gap is None:
        return []
    gap = f"{ours.demand_gap:.0%} of the slots would have to move to follow what users choose"
    if ours == plain or not plain.ndcg:
        return [f"{gap}. No accuracy was traded for fairness."]
    cost = 1 - ours.ndcg / plain.ndcg
    price = f"{cost:.1%} of accuracy" if cost >= 0.0005 else "no accuracy"
    return [f"{gap}, against {plain.demand_gap:.0%} with no balancing. That cost {price}."]


def _freshness(audit: Audit) -> list[str]:
    if audit.refresh_hours is None:
        return []
    line = f"These figures assume a refresh every {duration(audit.refresh_hours)}."
    if len(audit.by_age) > 1:
        young, *_, old = audit.by_age
        age = f"a snapshot over {duration(old.from_hours)} old"
        line += (
            f" On {age}, accuracy is {1 - old.ndcg / young.ndcg:.0%} lower than on one under "
            f"{duration(young.to_hours)}."
            if old.high < young.low
            else f" Even {age} shows no sure loss."
        )
    return [line]
