"""Intervals and tests that hold however often they are looked at.

An interval is the usual one of a mean, widened to a normal-mixture confidence sequence.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammaln

from fairsid.ragged import Array

ALPHA, SHARES_ALPHA = 0.05, 0.001
# The widening is least at about eight times this many users, and changes slowly.
MIXTURE_USERS = 2500
MIN_ACTIVE_USERS = 30  # In each arm. With fewer, a mean is not yet near enough to normal.
MAX_GROWTH = 1e9


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def widening(users: float, alpha: float = ALPHA) -> float:
    """In standard errors. A single look would take 1.96."""
    ratio = users / MIXTURE_USERS
    return float(np.sqrt((1 + 1 / ratio) * np.log((1 + ratio) / alpha**2)))


def mean(values: Array) -> Estimate | None:
    """values: [users], none below 0."""
    if np.count_nonzero(values) < MIN_ACTIVE_USERS:
        return None
    margin = widening(len(values)) * values.std(ddof=1) / len(values) ** 0.5
    return Estimate(values.mean(), max(0, values.mean() - margin), values.mean() + margin)


def gain(values: Array, control: Array, alpha: float = ALPHA) -> Estimate | None:
    """Of one mean over the control's, as a share of that. None until enough users have acted."""
    if min(map(np.count_nonzero, (values, control))) < MIN_ACTIVE_USERS:
        return None
    log_ratio = np.log(values.mean() / control.mean())
    margin = widening(len(values) + len(control), alpha) * _log_error(values, control)
    return Estimate(*np.expm1([log_ratio, log_ratio - margin, log_ratio + margin]).tolist())


def users_needed(values: Array, control: Array, effect: float, alpha: float = ALPHA) -> int | None:
    """In both arms, for the interval's margin to shrink to a gain or loss of this share."""
    users, active = len(values) + len(control), min(map(np.count_nonzero, (values, control)))
    if active < 2:
        return None
    error, wanted = _log_error(values, control), abs(np.log1p(effect))

    def excess(growth: float) -> float:
        return widening(growth * users, alpha) * error / growth**0.5 - wanted

    growth = brentq(excess, 1, MAX_GROWTH) if excess(1) > 0 > excess(MAX_GROWTH) else 1
    return int(np.ceil(users * max(growth, MIN_ACTIVE_USERS / active)))


def shares_are_off(counts: Array, planned: Array) -> bool:
    """Whether other shares explain the arms' users far better, by a Dirichlet mixture."""
    prior = 100 * planned
    mixture = gammaln(prior + counts).sum() - gammaln(prior.sum() + counts.sum())
    mixture -= gammaln(prior).sum() - gammaln(prior.sum())
    return bool(mixture - counts @ np.log(planned) > -np.log(SHARES_ALPHA))


def _log_error(values: Array, control: Array) -> float:
    return sum(arm.var(ddof=1) / len(arm) / arm.mean() ** 2 for arm in (values, control)) ** 0.5
