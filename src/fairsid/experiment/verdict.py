"""From each user's totals to an A/B test's figures and its verdict."""

from typing import Literal

import numpy as np
from pydantic import BaseModel

from fairsid.experiment import sequential
from fairsid.experiment.sequential import ALPHA, Estimate
from fairsid.live.arms import Experiment
from fairsid.ragged import Array

Metric = Literal["clicks", "purchases", "revenue"]
METRICS: tuple[Metric, ...] = ("clicks", "purchases", "revenue")
Finding = Literal["better", "worse", "no_difference", "too_early", "shares_off"]
Totals = dict[Metric, Array]  # [users] of one arm.


class Interval(BaseModel):
    value: float
    low: float | None = None  # None until enough users have acted.
    high: float | None = None

    @classmethod
    def of(cls, estimate: Estimate | None) -> "Interval | None":
        return cls(**estimate._asdict()) if estimate else None


class ArmResult(BaseModel):
    arm: str
    model: str
    planned_share: float
    users: int
    per_user: dict[Metric, Interval]
    gains: dict[Metric, Interval | None] = {}  # Over the control, as shares of its figures.
    demand_gap: Interval | None = None
    finding: Finding | None = None  # The control has none.
    more_users: int | None = None  # In the whole test.


class Readout(BaseModel):
    experiment: str
    metric: Metric
    smallest_gain: float
    users: int
    shares_as_planned: bool
    arms: list[ArmResult]
    verdict: list[str]  # A sentence for each arm but the control.
    start: str | None = None
    end: str | None = None
    other_experiments: list[str] = []


def judge(
    experiment: Experiment, totals: list[Totals], metric: Metric, smallest_gain: float
) -> Readout:
    """The challengers share the 5% chance of a false finding. Only `metric` decides."""
    counts, alpha = np.array([len(its[metric]) for its in totals]), ALPHA / (len(totals) - 1)
    off = sequential.shares_are_off(counts, np.array([arm.share for arm in experiment.arms]))
    control, arms = totals[0], list[ArmResult]()
    for arm, own in zip(experiment.arms, totals, strict=True):
        result = ArmResult(
            arm=arm.name,
            model=arm.model,
            planned_share=arm.share,
            users=len(own[metric]),
            per_user={name: _per_user(values) for name, values in own.items()},
        )
        if arms:
            result.gains = {
                name: Interval.of(sequential.gain(own[name], control[name], alpha)) for name in own
            }
            result.finding = "shares_off" if off else _finding(result.gains[metric], smallest_gain)
        if result.finding == "too_early":
            seen = result.gains[metric]
            effect = seen.value if seen and abs(seen.value) > smallest_gain else smallest_gain
            if needed := sequential.users_needed(own[metric], control[metric], effect, alpha):
                more = counts.sum() * max(0.05, needed / (result.users + counts[0]) - 1)
                result.more_users = int(float(f"{np.ceil(more):.2g}"))
        arms.append(result)
    return Readout(
        experiment=experiment.name,
        metric=metric,
        smallest_gain=smallest_gain,
        users=counts.sum(),
        shares_as_planned=not off,
        arms=arms,
        verdict=[_OFF] if off else [_sentence(arm, metric, smallest_gain) for arm in arms[1:]],
    )


_OFF = (
    "No verdict: the arms' shares of users are not as planned, so some users are missing from "
    "the log. Check that every replica has the same arms, and that all their logs are here."
)


def _per_user(values: Array) -> Interval:
    return Interval.of(sequential.mean(values)) or Interval(
        value=values.sum() / max(1, len(values))
    )


def _finding(gain: Interval | None, smallest: float) -> Finding:
    if gain is None or gain.low is None or gain.high is None:
        return "too_early"
    if gain.low > 0 or gain.high < 0:
        return "better" if gain.low > 0 else "worse"
    return "no_difference" if -smallest < gain.low and gain.high < smallest else "too_early"


def _sentence(arm: ArmResult, metric: Metric, smallest: float) -> str:
    gain = arm.gains[metric]
    figures = f"{metric} per user {as_gain(gain)}" if gain else f"too few users have {metric}"
    more = f", about {arm.more_users:,} more users" if arm.more_users else ""
    finding = {
        "better": f"{arm.arm} is better than A",
        "worse": f"{arm.arm} is worse than A",
        "no_difference": f"{arm.arm} is within {100 * smallest:g}% of A",
        "too_early": f"{arm.arm} against A is too early{more}",
    }[str(arm.finding)]
    return f"{finding}: {figures}."


def as_gain(gain: Interval | None) -> str:
    return f"{gain.value:+.1%} ({gain.low:+.1%} to {gain.high:+.1%})" if gain else "too few"


def as_figure(figure: Interval | None) -> str:
    if figure is None:
        return "n/a"
    bounds = "" if figure.low is None else f" ({figure.low:,.3f} to {figure.high:,.3f})"
    return f"{figure.value:,.3f}{bounds}"
