"""Which items the same users choose: close together, one after the other, or at any time."""

import numpy as np
from scipy import sparse

from fairsid.data.counts import strongest
from fairsid.data.counts.activity import Neighbours
from fairsid.data.counts.weights import BACKWARD, NEAR_REACH, NEXT_REACH, damping
from fairsid.data.events import Events
from fairsid.ragged import Array

SHARED_ITEMS = 200  # A user's last items that count, since their pairs grow with the square.
NEGLIGIBLE = 1e-3


def chosen_near(events: Events, items: int) -> sparse.csr_array:
    """All of `near`, as a matrix."""
    table = near(events, items, items)
    return sparse.csr_array((table.weights, table.items, np.append(0, table.ends)), (items, items))


def near(events: Events, items: int, count: int) -> Neighbours:
    """Two events of one user, d <= NEAR_REACH apart, add 1/d to their pair, in both orders."""
    weights, by_offset = np.ones(len(events)), _by_offset(NEAR_REACH, 1)
    return strongest.of_sequences(events, weights, by_offset, np.ones(items), count)


def following(events: Events, items: int, weights: Array, count: int) -> Neighbours:
    """As a cosine, and mostly from the earlier item to the later. weights: [events]."""
    scales = damping(np.bincount(events.item, weights, items))
    return strongest.of_sequences(events, weights, _by_offset(NEXT_REACH, BACKWARD), scales, count)


def shared_users(
    events: Events, items: int, weights: Array, neighbour_weights: Array, count: int
) -> Neighbours:
    """What an item's users also chose. With equal weights it is a cosine.

    A busy user counts less in each pair.
    """
    from_end = events.user.searchsorted(events.user + 1) - np.arange(len(events))
    kept, shape = from_end <= SHARED_ITEMS, (events.user[-1] + 1, items)
    owned, others = (
        sparse.csr_array((side[rows], (events.user[rows], events.item[rows])), shape).sqrt()
        for side in (weights, neighbour_weights)
        for rows in [kept & (side > NEGLIGIBLE)]
    )
    left = (owned @ _damping(owned.power(2).sum(axis=0))).T
    right = _damping(np.diff(owned.indptr)) @ others @ _damping(others.power(2).sum(axis=0))
    return strongest.of_product(left, right, count)


def _by_offset(reach: int, backward: float) -> Array:
    onward = 1 / np.arange(1, reach + 1)
    return np.concatenate([backward * onward[::-1], [0], onward])


def _damping(counts: Array) -> sparse.dia_array:
    return sparse.diags_array(damping(counts))
