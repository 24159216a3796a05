"""Values for pairs of a request and an item. Their cost does not grow with the catalogue."""

from typing import NamedTuple

import numpy as np

from fairsid.compiled import kernel
from fairsid.compiled.selection import at_least, highest, ordinals
from fairsid.ragged import Array

# A key is the request's row in its batch, above this many bits for the item.
ITEM_BITS = 30
ITEM_MASK = 2**ITEM_BITS - 1
PLACE_BITS, MAX_ROWS = 24, 2**8


def keys_of(rows: Array, items: Array) -> Array:
    return (rows << ITEM_BITS) + items


def pairs_of(keys: Array) -> tuple[Array, Array]:
    return keys >> ITEM_BITS, keys & ITEM_MASK


class Groups(NamedTuple):
    """Entries, by key."""

    keys: Array  # Distinct and sorted.
    labels: Array  # [entries] the index of each one's key.
    firsts: Array  # [keys] entries.
    lasts: Array

    @classmethod
    def of(cls, keys: Array) -> "Groups":
        if len(keys) > 2**PLACE_BITS:
            return cls(*_groups(keys, keys.argsort(stable=True)))
        # One sort of plain numbers, which is several times faster than an argsort.
        packed = (keys << PLACE_BITS) + np.arange(len(keys))
        packed.sort()
        return cls(*_groups(keys, packed & (2**PLACE_BITS - 1)))


@kernel
def _groups(given: Array, order: Array) -> tuple[Array, Array, Array, Array]:
    table, size = np.empty((4, len(order)), np.int64), 0
    keys, labels, firsts, lasts = table[0], table[1], table[2], table[3]
    for entry in order:
        key = given[entry]
        if not size or key != keys[size - 1]:
            keys[size], firsts[size] = key, entry
            size += 1
        labels[entry], lasts[size - 1] = size - 1, entry
    return keys[:size], labels, firsts[:size], lasts[:size]


def distinct(*parts: Array) -> Array:
    keys = np.concatenate(parts)
    keys.sort()
    return _without_repeats(keys)


@kernel
def _without_repeats(keys: Array) -> Array:
    size = min(1, len(keys))
    for key in keys[1:]:
        keys[size] = key
        size += key != keys[size - 1]
    return keys[:size]


@kernel
def place_of(keys: Array, wanted: int) -> int:
    """How many of the sorted keys are smaller."""
    low, size = 0, len(keys)
    while size > 1:  # With no branch to guess wrong.
        half = size >> 1
        low += half * (keys[low + half - 1] < wanted)
        size -= half
    return low + (size == 1 and keys[low] < wanted)


@kernel
def run_of(keys: Array, row: int) -> tuple[int, int]:
    """Where a request's keys start and end."""
    return place_of(keys, row << ITEM_BITS), place_of(keys, (row + 1) << ITEM_BITS)


@kernel
def find(keys: Array, wanted: Array) -> Array:
    """The index of each wanted key among the sorted keys, or -1."""
    places, row, start, end = np.empty(len(wanted), np.int64), -1, 0, 0
    for index, key in enumerate(wanted):
        if key >> ITEM_BITS != row:
            row = key >> ITEM_BITS
            start, end = run_of(keys, row)
        place = start + place_of(keys[start:end], key)
        places[index] = place if place < end and keys[place] == key else -1
    return places


@kernel
def look_up(keys: Array, table: Array, wanted: Array, default: float) -> Array:
    """[columns, wanted]. table: [columns, keys]. Both lists of keys are distinct and sorted."""
    hits, places = np.empty(len(wanted) + 1, np.uintp), np.empty(len(wanted) + 1, np.uintp)
    index = place = size = np.uintp(0)
    while index < len(wanted) and place < len(keys):
        own, other = wanted[index], keys[place]
        hits[size], places[size] = index, place
        size += np.uintp(own == other)
        index, place = index + np.uintp(own <= other), place + np.uintp(own >= other)
    found = np.empty((len(table), len(wanted)), np.float32)
    for column in range(len(table)):
        for pair in range(len(wanted)):
            found[column, pair] = default
        for hit in range(size):
            found[column, hits[hit]] = table[column, places[hit]]
    return found


def best_of_each_row(rows: Array, scores: Array, count: int) -> tuple[Array, Array]:
    """Indices of each row's highest scores, in order, and their ranks. Of equals the first wins.

    rows: sorted.
    """
    return _best_of_each_row(np.ascontiguousarray(rows), scores.astype("f"), count)


@kernel
def _best_of_each_row(rows: Array, scores: Array, count: int) -> tuple[Array, Array]:
    values, found, size, start = ordinals(scores), np.empty((2, len(rows)), np.int64), 0, 0
    while start < len(rows):
        end = start + place_of(rows[start:], rows[start] + 1)
        places = highest(values[start:end], count)
        best = np.empty(len(places), np.int32)
        for index, place in enumerate(places):
            best[index] = values[start + place]
        for index, place in enumerate(places):
            rank = at_least(best[:index], best[index])
            rank += at_least(best[index:], best[index] + 1) if best[index] < 2**31 - 1 else 0
            found[0, size + rank], found[1, size + rank] = start + place, rank
        size, start = size + len(places), max(end, start + 1)
    return found[0, :size], found[1, :size]
