"""A part of the catalogue, searched by dot products of 8-bit numbers."""

from functools import cached_property

import numpy as np

from fairsid.compiled import kernel
from fairsid.compiled.memory import prefetch
from fairsid.compiled.products import add_product, panels_of
from fairsid.compiled.selection import highest
from fairsid.compiled.tiles import LANES, ROWS
from fairsid.model.generator import Generator
from fairsid.model.rounded import Rounded, rounded_queries
from fairsid.ragged import Array
from fairsid.ranking.keyed import ITEM_BITS, ITEM_MASK, run_of
from fairsid.ranking.restrictions import EVERY_ITEM, ItemMask

REACH, TOGETHER = 64, 12  # So many requests' scores stay in the cache.
BARRED = np.iinfo(np.int32).min


class VectorIndex:
    """Rounding moves a cosine by about 0.001, and the ranker sees the exact ones.

    Sums of integers are the same in a batch as alone, and on any processor.
    """

    def __init__(self, generator: Generator, holds: Array, *tables: Rounded) -> None:
        """tables: the generator's. A score is the sum of a query's products with them."""
        self.generator, self.tables = generator, tables
        self.items = generator.by_id[holds[generator.by_id]]

    def __len__(self) -> int:
        return len(self.items)

    def best(self, queries: list[Array], count: int, barred: Array, mask: ItemMask | None) -> Array:
        """Each request's keys, by scoring every item. barred: sorted keys to leave out."""
        rounded = self._rounded(queries).view(np.int32)
        allowed = (
            mask.cached(self, "held", lambda: mask.allowed[self.items]) if mask else EVERY_ITEM
        )
        return _best(rounded, self._panels, count, barred, self.items, self._places, allowed)

    def scores(self, queries: list[Array], keys: Array) -> Array:
        """[keys] of items that it holds."""
        rounded, rows = self._rounded(queries), tuple(table.rows for table in self.tables)
        return _scores(rounded, rows, keys, self.generator.place_by_id)

    def around(self, items: Array, mask: ItemMask | None) -> Array:
        """[items, neighbours] those whose IDs are closest to each of these."""
        if mask:
            kept = mask.cached(
                self, "places", lambda: mask.allowed[self.items].nonzero()[0].astype("i")
            )
        size = len(kept) if mask else len(self)
        middles = self._prefixes.searchsorted(self.generator.id_order[items])
        middles = kept.searchsorted(middles.astype("i")) if mask else middles
        width = min(2 * REACH, size)
        places = np.minimum(np.maximum(middles - REACH, 0), size - width)[:, None] + np.arange(
            width
        )
        return self.items[kept[places] if mask else places]

    @cached_property
    def _prefixes(self) -> Array:
        return self.generator.id_order[self.items]

    @cached_property
    def _places(self) -> Array:
        places = np.full(len(self.generator.by_id), -1, np.int32)
        places[self.items] = np.arange(len(self))
        return places

    @cached_property
    def _panels(self) -> Array:
        rows = np.hstack([its.rows[self.generator.place_by_id[self.items]] for its in self.tables])
        return panels_of(np.pad(rows, [(0, 0), (0, rows.shape[1] % 2)]).view(np.int16))

    def _rounded(self, queries: list[Array]) -> Array:
        if len(queries) == 1:
            return rounded_queries(queries[0])
        parts = zip(queries, self.tables, strict=True)
        return rounded_queries(np.concatenate([query * its.step for query, its in parts], 1))


@kernel
def _best(
    queries: Array,
    panels: Array,
    count: int,
    barred: Array,
    items: Array,
    places: Array,
    allowed: Array,
) -> Array:
    keys, size = np.empty(len(queries) * min(count, len(items)), np.int64), 0
    scores = np.empty((min(TOGETHER, len(queries)) + ROWS, len(panels) * LANES), np.int32)
    for row in range(len(queries)):
        if not row % TOGETHER:
            scores[: min(TOGETHER, len(queries) - row)] = 0
            add_product(scores, queries[row : row + TOGETHER], panels)
        own, (first, last) = scores[row % TOGETHER][: len(items)], run_of(barred, row)
        for place in range(len(allowed)):
            own[place] = own[place] if allowed[place] else BARRED
        for key in barred[first:last]:
            if places[key & ITEM_MASK] >= 0:
                own[places[key & ITEM_MASK]] = BARRED
        for place in highest(own, count):
            if own[place] != BARRED:
                keys[size] = (row << ITEM_BITS) + items[place]
                size += 1
    return keys[:size]


@kernel
def _scores(queries: Array, tables: tuple[Array, ...], keys: Array, places: Array) -> Array:
    scores, found, first = np.zeros(len(keys), np.float32), np.empty(len(keys), np.int32), 0
    for index, key in enumerate(keys):  # On its own, so that these reads of memory overlap.
        found[index] = places[key & ITEM_MASK]
    for table in tables:
        for index, key in enumerate(keys):
            prefetch(table, found[min(index + 16, len(keys) - 1)])
            query, row = queries[key >> ITEM_BITS][first:], table[found[index]]
            total = np.int32(0)
            for at in range(len(row)):
                total = np.int32(total + np.int32(query[at]) * np.int32(row[at]))
            scores[index] += total
        first += table.shape[1]
    return scores
