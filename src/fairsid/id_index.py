"""Find ids in an Arrow array, with no Python object for each id that it holds."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairsid.ragged import Array

CACHED_IDS = 2**15
# One search costs about as much as hashing this many of the array's ids.
SEARCH_COST = 500


def rows_in(ids: pa.Array | pa.ChunkedArray, known: pa.Array | pa.ChunkedArray) -> Array:
    """Each id's row in `known`, or -1."""
    return pc.index_in(ids, known).fill_null(-1).to_numpy().astype(np.int64)


class IdIndex:
    def __init__(self, ids: pa.Array) -> None:
        # Sorted on first use. No cache refers back to this, so an old index is freed at once.
        order = cache(lambda: pc.sort_indices(ids).to_numpy())
        self.ids, self.row = ids, lru_cache(CACHED_IDS)(partial(_search, ids, order))

    def rows(self, ids: Sequence[str]) -> list[int]:
        """Each id's row, or -1."""
        if len(ids) > max(1000, len(self.ids) // SEARCH_COST):
            return rows_in(pa.array(ids, pa.string()), self.ids).tolist()
        return list(map(self.row, ids))


def _search(ids: pa.Array, order: Callable[[], Array], wanted: str) -> int:
    # Arrow sorts by UTF-8 bytes, which is Python's order of code points.
    place = bisect_left(order(), wanted, key=lambda row: ids[row].as_py())
    row = int(order()[place]) if place < len(ids) else -1
    return row if row >= 0 and ids[row].as_py() == wanted else -1
