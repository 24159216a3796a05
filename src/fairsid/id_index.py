"""Find ids in an Arrow array, with no Python object for each id that it holds."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairsid.ragged import Array

CACHED_IDS, CACHED_LENGTH = 2**15, 100
# One search costs about as much as hashing this many of the array's ids.
SEARCH_COST = 500


def rows_in(ids: pa.Array | pa.ChunkedArray, known: pa.Array | pa.ChunkedArray) -> Array:
    """Each id's row in `known`, or -1."""
    return pc.index_in(ids, known).fill_null(-1).to_numpy().astype(np.int64)


def without(ids: pa.Array, others: pa.Array | pa.ChunkedArray) -> pa.Array:
    return ids.filter(pc.invert(pc.is_in(ids, others)))


def as_read(given: str) -> str:
    """What reading a file makes of an id, which may have been copied from that file."""
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", given.strip().lstrip("\ufeff"))


class IdIndex:
    """An id is found as it is given, or else as it would be read."""

    def __init__(self, ids: pa.Array) -> None:
        # Sorted on first use. No cache refers back to this, so an old index is freed at once.
        order = cache(lambda: pc.sort_indices(ids).to_numpy())
        self.ids, self._search = ids, partial(_search, ids, order)
        self._cached_search = lru_cache(CACHED_IDS)(self._search)

    def row(self, given: str) -> int:
        """Or -1."""
        search = self._cached_search if len(given) <= CACHED_LENGTH else self._search
        return row if (row := search(given)) >= 0 else search(as_read(given))

    def rows(self, ids: Sequence[str]) -> list[int]:
        """Each id's row, or -1."""
        if len(ids) <= max(1000, len(self.ids) // SEARCH_COST):
            return list(map(self.row, ids))
        rows = rows_in(pa.array(ids, pa.string()), self.ids)
        if len(absent := np.flatnonzero(rows < 0)):
            rows[absent] = rows_in(pa.array([as_read(ids[n]) for n in absent.tolist()]), self.ids)
        return rows.tolist()


def _search(ids: pa.Array, order: Callable[[], Array], wanted: str) -> int:
    # Arrow sorts by UTF-8 bytes, which is Python's order of code points.
    place = bisect_left(order(), wanted, key=lambda row: ids[row].as_py())
    row = int(order()[place]) if place < len(ids) else -1
    return row if row >= 0 and ids[row].as_py() == wanted else -1
