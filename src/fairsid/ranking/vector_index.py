"""A part of the catalogue, searched by dot products of 8-bit numbers."""

import numpy as np

from fairsid.compiled import kernel
from fairsid.compiled.memory import prefetch
from fairsid.compiled.selection import highest
from fairsid.model.rounded import Rounded, paired_panels, place_of_most, products, rounded_queries
from fairsid.ragged import Array
from fairsid.ranking.keyed import ITEM_BITS, ITEM_MASK, place_of, run_of
from fairsid.ranking.restrictions import EVERY_ITEM, ItemMask
from fairsid.threads import shared_property

TOGETHER = 12  # So many requests' scores stay in the cache.
BARRED = np.iinfo(np.int32).min


class VectorIndex:
    """Rounding moves a cosine by about 0.001, and the ranker sees the exact ones.

    Sums of integers are the same in a batch as alone, and on any processor.
    """

    def __init__(self, holds: Array, *tables: Rounded) -> None:
        """A score is the sum of a query's products with the tables. The first gives the cells."""
        self.holds, self.tables, self.items = holds, tables, np.flatnonzero(holds)

    def __len__(self) -> int:
        return len(self.items)

    def best(self, queries: list[Array], count: int, barred: Array, mask: ItemMask | None) -> Array:
        """Each request's keys, by scoring every item. barred: sorted keys to leave out."""
        allowed = (
            mask.cached(self, "held", lambda: mask.allowed[self.items]) if mask else EVERY_ITEM
        )
        return _best(self._rounded(queries), self._panels, count, barred, self.items, allowed)

    def near(
        self, queries: list[Array], count: int, barred: Array, mask: ItemMask | None, scored: int
    ) -> Array:
        """`best`, among so many admitted items of the cells that are nearest to the query."""
        cells = [table.cells for table in self.tables]
        admitted = self._members
        if mask:
            admitted = mask.cached(
                self, "members", lambda: self._by_cell(self.holds & mask.allowed)
            )
        tables = tuple(its.rows for its in cells), tuple(its.places for its in cells)
        nearness = products(rounded_queries(queries[0]), cells[0].centres)
        return _near(self._rounded(queries), nearness, *admitted, *tables, scored, count, barred)

    @shared_property
    def _members(self) -> tuple[Array, Array, Array]:
        return self._by_cell(self.holds)

    def _by_cell(self, kept: Array) -> tuple[Array, Array, Array]:
        """These items cell by cell, their rows in the first table, and where each cell ends."""
        cells = self.tables[0].cells
        places = np.flatnonzero(kept[cells.order]).astype("i")
        return cells.order, places, np.bincount(cells.cell_of[kept], minlength=1).cumsum()

    @shared_property
    def _panels(self) -> Array:
        return paired_panels(np.hstack([table.rows(self.items) for table in self.tables]))

    def _rounded(self, queries: list[Array]) -> Array:
        if len(queries) == 1:
            return rounded_queries(queries[0])
        parts = zip(queries, self.tables, strict=True)
        return rounded_queries(np.concatenate([query * its.step for query, its in parts], 1))


@kernel
def _best(
    queries: Array, panels: Array, count: int, barred: Array, items: Array, allowed: Array
) -> Array:
    keys, size = np.empty(len(queries) * min(count, len(items)), np.int64), 0
    for start in range(0, len(queries), TOGETHER):
        scores = products(queries[start : start + TOGETHER], panels)
        for row in range(start, start + len(scores)):
            own, (first, last) = scores[row - start][: len(items)], run_of(barred, row)
            for place in range(len(allowed)):
                own[place] = own[place] if allowed[place] else BARRED
            for key in barred[first:last]:
                place = place_of(items, key & ITEM_MASK)
                if place < len(items) and items[place] == key & ITEM_MASK:
                    own[place] = BARRED
            for place in highest(own, count):
                if own[place] != BARRED:
                    keys[size] = (row << ITEM_BITS) + items[place]
                    size += 1
    return keys[:size]


@kernel
def _of_nearest_cells(nearness: Array, members: Array, ends: Array, count: int) -> Array:
    if len(members) <= count:
        return members
    found, size = np.empty(count, np.int32), 0
    while size < count:
        cell = place_of_most(nearness[: len(ends)])
        nearness[cell], own = BARRED, members[ends[cell - 1] if cell else 0 : ends[cell]]
        for member in own[: count - size]:
            found[size] = member
            size += 1
    return found


@kernel
def _near(
    queries: Array,
    nearness: Array,
    order: Array,
    members: Array,
    ends: Array,
    tables: tuple[Array, ...],
    places: tuple[Array, ...],
    scored: int,
    count: int,
    barred: Array,
) -> Array:
    keys, size = np.empty(len(queries) * min(count, len(members)), np.int64), 0
    for row in range(len(queries)):
        first, last = run_of(barred, row)
        found = _of_nearest_cells(nearness[row], members, ends, max(scored, count) + last - first)
        scores, start = np.zeros(len(found), np.int32), 0
        for number, table in enumerate(tables):
            rows, query = found.copy(), queries[row][start:]
            for index in range(len(found) if number else 0):
                rows[index] = places[number][order[found[index]]]
            for index in range(len(rows)):
                prefetch(table, rows[min(index + 16, len(rows) - 1)])
                own, total = np.uintp(rows[index]), scores[index]
                for at in range(table.shape[1]):
                    total = np.int32(total + np.int32(query[at]) * np.int32(table[own, at]))
                scores[index] = total
            start += table.shape[1]
        # Few are barred, so only the best are looked up.
        best, kept = highest(scores, count + last - first), 0
        for index in best:
            key = (row << ITEM_BITS) + order[found[index]]
            place = first + place_of(barred[first:last], key)
            if place == last or barred[place] != key:
                best[kept], scores[kept] = key, scores[index]
                kept += 1
        for index in highest(scores[:kept], count):
            keys[size] = best[index]
            size += 1
    return keys[:size]
