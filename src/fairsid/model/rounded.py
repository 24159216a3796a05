"""Item vectors in 8 bits, which a search reads four times as fast."""

from typing import NamedTuple, Self

import numpy as np

from fairsid.compiled import kernel
from fairsid.ragged import Array

MOST = np.float32(127)
MOST_ASKED = np.float32(511)  # In a query. Sums of 32,000 products still fit 32 bits.


class Rounded(NamedTuple):
    """Taken about the middle of each dimension, which changes no order of products."""

    rows: Array
    step: np.float32  # What 1 stands for.

    @classmethod
    def of(cls, table: Array, order: Array, measured: Array) -> Self:
        """The rows in this order. measured: those that set the range, which others are held to."""
        low, high = _ranges(table, measured)
        step = np.float32(max(1e-9, (high - low).max() / 2)) / MOST
        return cls(_rounded(table, order, (low + high) / 2, step), step)


@kernel
def _ranges(table: Array, items: Array) -> tuple[Array, Array]:
    low, high = np.zeros(table.shape[1], np.float32), np.zeros(table.shape[1], np.float32)
    for row, item in enumerate(items):
        for at in range(len(low)):
            low[at] = min(low[at], table[item, at]) if row else table[item, at]
            high[at] = max(high[at], table[item, at]) if row else table[item, at]
    return low, high


@kernel
def _rounded(table: Array, items: Array, middle: Array, step: np.float32) -> Array:
    rows = np.empty((len(items), len(middle)), np.int8)
    for row, item in enumerate(items):
        for at in range(len(middle)):
            rows[row, at] = np.rint(min(max((table[item, at] - middle[at]) / step, -MOST), MOST))
    return rows


@kernel
def rounded_queries(queries: Array) -> Array:
    """16-bit, each on a scale of its own, and padded to an even length."""
    rows = np.zeros((len(queries), queries.shape[1] + queries.shape[1] % 2), np.int16)
    for row in range(len(queries)):
        reach = np.float32(1e-30)
        for at in range(queries.shape[1]):
            reach = max(reach, abs(queries[row, at]))
        for at in range(queries.shape[1]):
            rows[row, at] = np.rint(queries[row, at] * (MOST_ASKED / reach))
    return rows
