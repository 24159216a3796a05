"""Item vectors in 8 bits, which a search reads four times as fast, and their cells."""

from math import isqrt
from typing import NamedTuple

import numpy as np

from fairsid.compiled import kernel
from fairsid.compiled.products import add_product, panels_of, written_rows
from fairsid.compiled.tiles import LANES
from fairsid.ragged import Array
from fairsid.threads import shared_property

MOST = np.float32(127)
MOST_ASKED = np.float32(511)  # In a query. Sums of 32,000 products still fit 32 bits.
SAMPLED_PER_CELL, ROUNDS, ITEMS_PER_CHUNK = 64, 6, 2**14


class Cells(NamedTuple):
    """Items by their nearest centre, as in an inverted file."""

    centres: Array  # As panels.
    cell_of: Array  # [items]
    order: Array  # [items] cell by cell.
    places: Array  # [items] in that order,
    rows: Array  # and their rounded rows.


class Rounded:
    """Taken about the middle of each dimension, which changes no order of products."""

    def __init__(self, table: Array, measured: Array) -> None:
        """measured: the items that set the range and the cells, so that others change neither."""
        self.table, self.measured, (low, high) = table, measured, _ranges(table, measured)
        self.middle = (low + high) / 2
        self.step = np.float32(max(1e-9, (high - low).max() / 2)) / MOST  # What 1 stands for.

    def rows(self, items: Array) -> Array:
        return _rounded(self.table, items, self.middle, self.step)

    @shared_property
    def cells(self) -> Cells:
        """By spherical k-means on the first items, which are in a shuffled order."""
        count = max(1, isqrt(len(self.measured)))
        sample = self.table[self.measured[: SAMPLED_PER_CELL * count]]
        centres = sample[:count].copy()
        for _ in range(ROUNDS):
            _move(centres, sample, _nearest(_panels(centres), count, rounded_queries(sample)))
        panels, chunks = _panels(centres), range(0, len(self.table), ITEMS_PER_CHUNK)
        parts = (rounded_queries(self.table[at : at + ITEMS_PER_CHUNK]) for at in chunks)
        cell_of = np.concatenate([_nearest(panels, count, part) for part in parts])
        order = cell_of.argsort(stable=True)
        return Cells(panels, cell_of, order, order.argsort().astype("i"), self.rows(order))


def paired_panels(rows: Array) -> Array:
    """What `products` takes."""
    return panels_of(np.pad(rows, [(0, 0), (0, rows.shape[1] % 2)]).view(np.int16))


def _panels(centres: Array) -> Array:
    every = np.arange(len(centres))
    return paired_panels(Rounded(centres, every).rows(every))


@kernel
def products(queries: Array, panels: Array) -> Array:
    """[queries, at least as many as the table's rows]. queries: from `rounded_queries`."""
    scores = np.zeros((written_rows(len(queries)), len(panels) * LANES), np.int32)
    add_product(scores, queries.view(np.int32), panels)
    return scores[: len(queries)]


@kernel
def place_of_most(scores: Array) -> int:
    most, place = scores[0], np.int32(len(scores))
    for at in range(len(scores)):
        most = max(most, scores[at])
    for at in range(len(scores)):
        place = min(place, np.int32(at if scores[at] == most else len(scores)))
    return int(place)


@kernel
def _nearest(panels: Array, count: int, queries: Array) -> Array:
    cells = np.empty(len(queries), np.int16)
    for first in range(0, len(queries), 64):
        scores = products(queries[first : first + 64], panels)
        for row in range(len(scores)):
            cells[first + row] = place_of_most(scores[row][:count])
    return cells


@kernel
def _move(centres: Array, sample: Array, cells: Array) -> None:
    """Each centre counts as one of its items, so that an empty cell stays where it is."""
    for row, cell in enumerate(cells):
        for at in range(centres.shape[1]):
            centres[cell, at] += sample[row, at]
    for cell in range(len(centres)):
        squares = np.float32(1e-24)
        for at in range(centres.shape[1]):
            squares += centres[cell, at] ** 2
        for at in range(centres.shape[1]):
            centres[cell, at] /= np.sqrt(squares)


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
