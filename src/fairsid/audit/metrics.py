"""Accuracy, exposure and calibration.

Lists are [requests, k] items, -1 where a list is short. A hit is the item, never its Semantic ID.
"""

import numpy as np

from fairsid.data.counts.activity import GROUPS
from fairsid.ragged import Array, Ragged

K = 10  # The list length that is tuned for and audited.


def recall(lists: Array, targets: Ragged) -> Array:
    """[requests] the share of the targets that the list holds.

    >>> recall(np.array([[3, 5, 7]]), Ragged.from_lists([[5, 9]])).tolist()
    [0.5]
    """
    return targets.holds(lists).sum(1) / targets.lengths


def ndcg(lists: Array, targets: Ragged) -> Array:
    """[requests] the sum of 1 / log2(rank + 1) over hits, over the most that it could be.

    >>> ndcg(np.array([[3, 5, 7]]), Ragged.from_lists([[7]])).tolist()  # 1 / log2(4)
    [0.5]
    """
    gains = 1 / np.log2(np.arange(lists.shape[1]) + 2)
    ideal = gains.cumsum()[np.minimum(targets.lengths, len(gains)) - 1]
    return targets.holds(lists) @ gains / ideal


def user_weights(users: Array) -> Array:
    """[requests] weights that sum to 1, in which every user counts the same.

    >>> user_weights(np.array([7, 7, 3])).tolist()
    [0.25, 0.25, 0.5]
    """
    _, user, counts = np.unique(users, return_inverse=True, return_counts=True)
    return 1 / (counts[user] * len(counts))


def shares_by_group(rows: Array, groups: Array, requests: int, size: int) -> Array:
    """[requests, size] each group's share of a request's entries. rows, groups: [entries]."""
    counts = np.bincount(rows * size + groups, minlength=requests * size).reshape(requests, size)
    return counts / counts.sum(1, keepdims=True).clip(min=1)


def gap(surplus: Array) -> Array:
    """The share of the slots that would have to move. surplus: [..., groups] shown less chosen.

    >>> float(gap(np.array([0.75, 0.25, 0]) - np.array([0.25, 0.25, 0.5])))
    0.5
    """
    return np.abs(surplus).sum(-1) / 2


def gini(counts: Array) -> float:
    """0 when all counts are equal, near 1 when one takes all.

    >>> gini(np.array([2, 2, 2, 2])), gini(np.array([0, 0, 0, 8]))
    (0.0, 0.75)
    """
    if not counts.sum():
        return 0.0
    ranks = 2 * np.arange(len(counts)) - len(counts) + 1
    return float(np.sort(counts) @ ranks / (len(counts) * counts.sum()))


def group_shares(items: Array, groups: Array) -> Array:
    """[groups] the share of these items that falls in each group."""
    counts = np.bincount(groups[items[items >= 0]], minlength=GROUPS)
    return counts / max(1, int(counts.sum()))


def group_unfairness(lists: Array, histories: Ragged, groups: Array) -> Array:
    """[groups] GU: a group's share of the lists' slots minus its share of the histories.

    >>> group_unfairness(np.array([[0, 0]]), Ragged.from_lists([[0, 4]]), np.arange(5)).tolist()
    [0.5, 0.0, 0.0, 0.0, -0.5]
    """
    return group_shares(lists, groups) - history_shares(histories, groups)


def history_shares(histories: Ragged, groups: Array) -> Array:
    counts = group_counts(histories, groups).sum(0)
    return counts / max(1, counts.sum())


def group_counts(rows: Ragged, groups: Array) -> Array:
    """[rows, groups] items."""
    # By running totals, since one user's requests repeat most of a history many times.
    counts, group_of = np.zeros((len(rows), GROUPS), np.int64), groups.astype(np.int8)[rows.values]
    for group in range(GROUPS):
        totals = np.concatenate([[0], np.cumsum(group_of == group)])
        counts[:, group] = totals[rows.ends] - totals[rows.starts]
    return counts


def log_losses(probabilities: Array, outcomes: Array) -> Array:
    likelihoods = np.where(outcomes, probabilities, 1 - probabilities)
    return -np.log(np.maximum(likelihoods, 1e-15))


def reliability(probabilities: Array, outcomes: Array, bins: int = 10) -> Array:
    """[bins, 3] rows, mean prediction and mean outcome, in bins of equally many rows."""
    groups = np.array_split(np.argsort(probabilities, kind="stable"), min(bins, len(outcomes)))
    return np.array([[len(g), probabilities[g].mean(), outcomes[g].mean()] for g in groups])


def calibration_error(probabilities: Array, outcomes: Array) -> float:
    """ECE: the mean gap between prediction and outcome over bins of equally many rows.

    >>> calibration_error(np.array([0.25, 0.5]), np.array([0, 1]))  # (0.25 + 0.5) / 2
    0.375
    """
    rows, predicted, observed = reliability(probabilities, outcomes).T
    return float(np.average(np.abs(predicted - observed), weights=rows))
