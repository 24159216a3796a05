"""How strongly each item goes with a history, by the snapshot's tables of neighbours."""

import numpy as np

from fairsid.compiled import fixed, kernel
from fairsid.compiled.selection import highest, ordinals
from fairsid.data.counts.activity import NEIGHBOURS, Activity
from fairsid.ragged import Array
from fairsid.ranking.keyed import ITEM_BITS, ITEM_MASK, run_of

SEEDS = 40  # The weightiest items of a history, whose neighbours count.
WAYS = (
    "near",
    *(f"{name}_{decay}" for name in NEIGHBOURS[1:] for decay in ("fast", "slow")),
    "shared_items",
)
SHARED = NEIGHBOURS.index("shared")

Tables = tuple[tuple[Array, Array, Array], ...]  # Items, weights, and where each owner's end.


def tables_of(activity: Activity) -> Tables:
    return tuple(
        (fixed(table.items, "i"), fixed(table.weights, "f"), fixed(table.ends, np.int64))
        for table in (activity.neighbours[name] for name in NEIGHBOURS)
    )


@kernel
def _bits_set(word: np.uint64) -> int:
    """The compiler knows this for one instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))  # type: ignore[return-value]


@kernel
def _spans(tables: Tables, own: Array, near: Array, weights: Array, requests: int) -> Array:
    """[own, tables, 2] where the neighbours that count lie in each table."""
    spans, ranks = np.zeros((len(own), len(tables), 2), np.int64), ordinals(weights)
    is_seed = np.zeros(len(own), np.bool_)
    for row in range(requests):
        start, end = run_of(own, row)
        for place in highest(ranks[start:end], SEEDS):
            is_seed[start + place] = True
    for seed, key in enumerate(own):
        for table in range(len(tables)):
            if is_seed[seed] if table else near[seed] > 0:
                item, ends = key & ITEM_MASK, tables[table][2]
                spans[seed, table, 0] = ends[item - 1] if item else 0
                spans[seed, table, 1] = ends[item]
    return spans


@kernel
def neighbour_sums(
    tables: Tables, own: Array, near: Array, fast: Array, slow: Array, requests: int
) -> tuple[Array, Array]:
    """Sorted keys, and [WAYS, at least as many] sums. near, fast, slow: [own keys] weights."""
    weights, most = np.empty(len(own), np.float32), 0
    for seed in range(len(own)):
        weights[seed] = fast[seed] + slow[seed]
    spans = _spans(tables, own, near, weights, requests)
    for first, last in spans.reshape(-1, 2):
        most += last - first
    keys, sums, size = np.empty(most, np.int64), np.empty((len(WAYS), most), np.float32), 0
    # A bit for each item. Counting those below one gives its place, with no sort.
    met = np.empty(len(tables[0][2]) // 64 + 1, np.uint64)
    before, one = np.empty(len(met), np.int32), np.uint64(1)
    for row in range(requests):
        (start, end), first = run_of(own, row), size
        met[:] = 0
        for seed in range(start, end):
            for table in range(len(tables)):
                for item in tables[table][0][spans[seed, table, 0] : spans[seed, table, 1]]:
                    met[item >> 6] |= one << np.uint64(item & 63)
        for word in range(len(met)):
            before[word] = size
            size += _bits_set(met[word])
        for way in range(len(WAYS)):
            sums[way][first:size] = 0
        for seed in range(start, end):
            for table in range(len(tables)):
                items, strengths, _ = tables[table]
                for at in range(spans[seed, table, 0], spans[seed, table, 1]):
                    item, strength = items[at], strengths[at]
                    below = met[item >> 6] & ((one << np.uint64(item & 63)) - one)
                    place = before[item >> 6] + _bits_set(below)
                    keys[place] = (row << ITEM_BITS) + item
                    if not table:
                        sums[0, place] += near[seed] * strength
                        continue
                    sums[2 * table - 1, place] += fast[seed] * strength
                    sums[2 * table, place] += slow[seed] * strength
                    if table == SHARED:
                        sums[-1, place] += 1
    return keys[:size], sums
