"""Sum the weights of pairs, and keep each owner's heaviest. All the pairs are never held at once.

Every weight is above 0. Of equal sums, the first items are kept.
"""

import numpy as np
from scipy import sparse

from fairsid.compiled import kernel
from fairsid.data.counts.activity import Neighbours
from fairsid.data.events import Events
from fairsid.ragged import Array


def of_product(
    left: sparse.sparray, right: sparse.sparray, count: int, diagonal: bool = False
) -> Neighbours:
    """By row of `left @ right`, with or without its diagonal."""
    table = _room(left.shape[0], left.shape[0] * count)
    _product(_rows(left), _rows(right), right.shape[1], count, diagonal, table)
    return _filled(*table)


def of_sequences(
    events: Events, weights: Array, by_offset: Array, scales: Array, count: int
) -> Neighbours:
    """Two events of one user add the later one's weight, times that of their offset.

    by_offset: for the neighbour's event, from as far before the owner's as after it.
    scales: [items] by which a sum is multiplied, for both of its items.
    """
    items, size = len(scales), len(events)
    places = sparse.csc_array((weights, events.item, np.arange(size + 1)), (items, size))
    table = _room(items, min(items * count, size * len(by_offset)))
    log = events.user.astype("i"), events.item.astype("i")
    floats = weights.astype("f"), by_offset.astype("f"), scales.astype("f")
    _sequences(_rows(places), *log, *floats, count, table)
    return _filled(*table)


def _rows(matrix: sparse.sparray) -> tuple[Array, Array, Array]:
    rows = matrix.tocsr()
    return rows.indptr.astype(np.int64), rows.indices.astype("i"), rows.data.astype("f")


def _room(owners: int, pairs: int) -> tuple[Array, Array, Array]:
    return np.empty(pairs + 1, "i"), np.empty(pairs + 1, "f"), np.zeros(owners + 1, np.int64)


def _filled(items: Array, weights: Array, edges: Array) -> Neighbours:
    return Neighbours(items[: edges[-1]].copy(), weights[: edges[-1]].copy(), np.diff(edges))


@kernel
def _product(
    left: tuple[Array, ...],
    right: tuple[Array, ...],
    items: int,
    count: int,
    diagonal: bool,
    table: tuple[Array, ...],
) -> None:
    (edges, middles, factors), (right_edges, others, terms) = left, right
    sums, found = np.zeros(items, np.float32), np.zeros(items + 1, np.int64)
    for owner in range(len(edges) - 1):
        size, skipped = 0, -1 if diagonal else owner
        for entry in range(edges[owner], edges[owner + 1]):
            middle, factor = middles[entry], factors[entry]
            for at in range(right_edges[middle], right_edges[middle + 1]):
                other = others[at]
                if other != skipped:
                    found[size] = other
                    size += sums[other] == 0
                    sums[other] += factor * terms[at]
        _keep(owner, sums, found[:size], count, table)


@kernel
def _sequences(
    events: tuple[Array, ...],
    user: Array,
    item: Array,
    weights: Array,
    by_offset: Array,
    scales: Array,
    count: int,
    table: tuple[Array, ...],
) -> None:
    (edges, places, _), reach = events, len(by_offset) // 2
    sums, found = np.zeros(len(scales), np.float32), np.zeros(len(scales) + 1, np.int64)
    for owner in range(len(scales)):
        size = 0
        for own in places[edges[owner] : edges[owner + 1]]:
            for at in range(max(0, own - reach), min(len(item), own + reach + 1)):
                other = item[at]
                if other != owner and user[at] == user[own]:
                    found[size] = other
                    size += sums[other] == 0
                    sums[other] += weights[max(own, at)] * by_offset[reach + at - own]
        for at in range(size):
            sums[found[at]] *= scales[owner] * scales[found[at]]
        _keep(owner, sums, found[:size], count, table)


@kernel
def _keep(owner: int, sums: Array, found: Array, count: int, table: tuple[Array, ...]) -> None:
    """Append the heaviest of the items `found` to the table, and clear their sums."""
    (items, weights, edges), bits = table, sums.view(np.int32)
    for at in range(len(found)):  # Positive floats sort as their bits do.
        found[at] = (np.int64(bits[found[at]]) << 32) | (0xFFFFFFFF - found[at])
    # The least key that is kept, bit by bit. Counting has no branches, which selecting has.
    least, kept, bit = 0, len(found), 1 << 62
    while kept > count:
        above = 0
        for at in range(len(found)):
            above += found[at] >= least | bit
        if above >= count:
            least, kept = least | bit, above
        bit >>= 1
    end = edges[owner]
    for key in found:
        other = 0xFFFFFFFF - (key & 0xFFFFFFFF)
        items[end], weights[end], sums[other] = other, sums[other], 0
        end += key >= least
    edges[owner + 1] = end
