"""Which items the same users choose: close together, one after the other, or at any time."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse

from fairsid.data.counts.activity import Neighbours
from fairsid.data.counts.weights import BACKWARD, NEAR_REACH, NEXT_REACH, damping
from fairsid.data.events import Events
from fairsid.ragged import Array

SHARED_ITEMS = 200  # A user's last items that count, since their pairs grow with the square.
NEGLIGIBLE = 1e-3
PAIRS_PER_CHUNK = 2**24


def chosen_near(events: Events, items: int) -> sparse.csr_array:
    """Two events of one user, d <= NEAR_REACH apart, add 1/d to their pair, in both orders."""
    pairs = _pairs(events, items, NEAR_REACH, np.ones(len(events), "f"))
    return (pairs + pairs.T).tocsr()


def chosen_next(events: Events, items: int, weights: Array) -> sparse.csr_array:
    """As a cosine, and mostly from the earlier item to the later. weights: [events]."""
    pairs = _pairs(events, items, NEXT_REACH, weights)
    scale = _damping(np.bincount(events.item, weights, items))
    return (scale @ (pairs + BACKWARD * pairs.T) @ scale).tocsr()


def shared_users(
    events: Events, items: int, weights: Array, neighbour_weights: Array
) -> Iterator[sparse.csr_array]:
    """What an item's users also chose, some rows at a time. With equal weights it is a cosine.

    A busy user counts less in each pair.
    """
    from_end = events.user.searchsorted(events.user + 1) - np.arange(len(events))
    kept, shape = from_end <= SHARED_ITEMS, (events.user[-1] + 1, items)
    owned, others = (
        sparse.csr_array((side[rows], (events.user[rows], events.item[rows])), shape).sqrt()
        for side in (weights, neighbour_weights)
        for rows in [kept & (side > NEGLIGIBLE)]
    )
    sizes = np.diff(owned.indptr)
    left = (owned @ _damping(owned.power(2).sum(axis=0))).T.tocsr()
    right = (_damping(sizes) @ others @ _damping(others.power(2).sum(axis=0))).tocsr()
    work = np.bincount(owned.indices, sizes.repeat(sizes), items).cumsum()
    edges = np.flatnonzero(np.diff(work // PAIRS_PER_CHUNK)) + 1
    for start, end in zip([0, *edges], [*edges, items], strict=True):
        rows = left[start:end] @ right
        rows.data[rows.indices == np.arange(start, end).repeat(np.diff(rows.indptr))] = 0
        rows.eliminate_zeros()
        yield rows


def strongest(chunks: Iterable[sparse.csr_array], count: int) -> Neighbours:
    """Each row's heaviest entries. Of equal ones, the first items are kept."""
    parts = []
    for matrix in chunks:
        lengths, kept = np.diff(matrix.indptr).astype(np.int64), np.ones(matrix.nnz, bool)
        # Positive floats sort as their bits do.
        keys = (matrix.data.astype("f").view("i").astype(np.int64) << 32) - matrix.indices
        for row in np.flatnonzero(lengths > count):
            own = slice(*matrix.indptr[row : row + 2])
            kept[own] = keys[own] >= np.partition(keys[own], -count)[-count]
        items, weights = matrix.indices[kept].astype(np.int32), matrix.data[kept].astype("f")
        parts.append((items, weights, lengths.clip(max=count)))
    return Neighbours(*map(np.concatenate, zip(*parts, strict=True)))


def _pairs(events: Events, items: int, reach: int, weights: Array) -> sparse.csr_array:
    user, item = events.user, events.item.astype(np.int32)
    total = sparse.csr_array((items, items), dtype="f")
    for gap in range(1, reach + 1):
        later = gap + np.flatnonzero((user[gap:] == user[:-gap]) & (item[gap:] != item[:-gap]))
        places = item[later - gap], item[later]
        total += sparse.csr_array((weights[later] / np.float32(gap), places), total.shape)
    return total


def _damping(counts: Array) -> sparse.dia_array:
    return sparse.diags_array(damping(counts))
