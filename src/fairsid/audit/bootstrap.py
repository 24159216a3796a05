"""How far a figure could be luck. Users are drawn whole, since their rows are alike."""

import numpy as np

from fairsid.audit.metrics import gap, user_weights
from fairsid.audit.results import Comparison
from fairsid.ragged import Array

RESAMPLES = 1000


def resampled_ratios(numerators: Array, denominators: Array) -> Array:
    """[resamples, ...] the ratio of the sums over redrawn users. Both are [users, ...]."""
    random, users = np.random.default_rng(0), len(numerators)
    draws = (
        np.bincount(random.integers(users, size=users), minlength=users) for _ in range(RESAMPLES)
    )
    return np.array(
        [drawn @ numerators / np.maximum(drawn @ denominators, 1e-12) for drawn in draws]
    )


def interval(values: Array, users: Array, over: Array | None = None) -> tuple[float, float]:
    """A 95% interval for the mean of [rows] values, or for their sum over that of `over`."""
    user = np.unique(users, return_inverse=True)[1]
    means = resampled_ratios(np.bincount(user, values), np.bincount(user, over).astype(float))
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)


def mean_interval(values: Array, users: Array) -> tuple[float, float]:
    """`interval` for the mean over users."""
    weights = user_weights(users)
    return interval(values * weights, users, weights)


def compare(rival: str, ours: Array, theirs: Array, users: Array) -> Comparison:
    """ours, theirs: [requests] NDCG on the same requests."""
    (low, high), weights = mean_interval(ours - theirs, users), user_weights(users)
    return Comparison(
        rival=rival,
        requests=len(users),
        users=len(np.unique(users)),
        rival_ndcg=weights @ theirs,
        difference=weights @ (ours - theirs),
        low=low,
        high=high,
    )


def compare_gaps(ours: Array, theirs: Array, users: Array) -> tuple[float, float]:
    """A 95% interval for our gap less theirs. Each is [requests, groups] shown less chosen."""
    user, weights = np.unique(users, return_inverse=True)[1], user_weights(users)
    columns = np.hstack([ours, theirs]).T * weights
    by_user = np.stack([np.bincount(user, column) for column in columns], 1)
    means = resampled_ratios(by_user, np.bincount(user, weights)[:, None])
    first, second = map(gap, np.hsplit(means, 2))
    # Noise only widens a gap, so the redrawn ones are centred on the measured one.
    spread = np.quantile(first - second - (first - second).mean(), [0.025, 0.975])
    low, high = gap(weights @ ours) - gap(weights @ theirs) + spread
    return float(low), float(high)


def simultaneous_margins(observed: Array, expected: Array) -> Array:
    """[groups] margins about each group's O/E that hold all at once, 95 times in 100.

    observed, expected: [users, groups] sums.
    """
    ratios = resampled_ratios(observed, expected)
    # A group with no positive looks certain to a bootstrap. Counting noise is the least it has.
    spread = np.maximum(ratios.std(0), expected.sum(0) ** -0.5 * (observed.sum(0) < 5)) + 1e-12
    worst = (np.abs(ratios - ratios.mean(0)) / spread).max(1)
    return max(1.96, np.quantile(worst, 0.95)) * spread
