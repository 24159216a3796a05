"""Picking among the items that each request may get."""

import numpy as np

from fairsid.compiled import kernel
from fairsid.compiled.selection import highest, ordinals
from fairsid.ragged import Array, Ragged
from fairsid.ranking.keyed import (
    ITEM_BITS,
    ITEM_MASK,
    distinct,
    keys_of,
    place_of,
    run_of,
)
from fairsid.ranking.restrictions import EVERY_ITEM, ItemMask


class Admission:
    def __init__(self, excluded: Ragged, mask: ItemMask | None) -> None:
        self.requests, self.mask = len(excluded), mask
        self.barred = self.excluded = distinct(keys_of(*excluded.pairs()))

    def best(self, keys: Array, scores: Array, count: int, barred: Array | None = None) -> Array:
        """Each request's best admitted keys. Both they and the given ones are sorted."""
        barred = self.barred if barred is None else barred
        allowed = self.mask.allowed if self.mask else EVERY_ITEM
        return _best(keys, np.ascontiguousarray(scores, "f"), count, barred, allowed)

    def first_of(self, owner: object, ordering: str, count: int) -> Array:
        """Each request's first admitted items. ordering: the owner's attribute that lists all."""
        order = getattr(owner, ordering)
        if mask := self.mask:
            order = mask.cached(owner, ordering, lambda: order[mask.allowed[order]])
        return _first_of(order, self.requests, count, self.barred)


@kernel
def _best(keys: Array, scores: Array, count: int, barred: Array, allowed: Array) -> Array:
    values, admitted, size, start = ordinals(scores), np.empty(len(keys), np.int64), 0, 0
    while start < len(keys):
        row = keys[start] >> ITEM_BITS
        end, (bar, last_bar), kept = start, run_of(barred, row), size
        while end < len(keys) and keys[end] >> ITEM_BITS == row:
            key = keys[end]
            while bar < last_bar and barred[bar] < key:
                bar += 1
            admitted[kept], values[kept] = key, values[end]
            is_barred = bar < last_bar and barred[bar] == key
            kept += not is_barred and (not len(allowed) or allowed[key & ITEM_MASK])
            end += 1
        places = highest(values[size:kept], count)
        for index, place in enumerate(places):
            admitted[size + index] = admitted[size + place]
        size, start = size + len(places), end
    return admitted[:size]


@kernel
def _first_of(order: Array, requests: int, count: int, barred: Array) -> Array:
    keys, size = np.empty(requests * min(count, len(order)), np.int64), 0
    for row in range(requests):
        (first, last), end = run_of(barred, row), size + count
        for item in order:
            if size == end:
                break
            key = (row << ITEM_BITS) + item
            place = first + place_of(barred[first:last], key)
            if place == last or barred[place] != key:
                keys[size] = key
                size += 1
    return keys[:size]
