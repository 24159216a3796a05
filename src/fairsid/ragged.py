"""Many lists of items of different lengths, with no Python object per list."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Ragged:
    """Row i is `values[starts[i]:ends[i]]`. Rows may overlap, so histories share one log."""

    values: Array
    starts: Array
    ends: Array

    @staticmethod
    def from_lengths(values: Array, lengths: Array) -> "Ragged":
        ends = np.cumsum(lengths, dtype=np.int64)
        return Ragged(values, ends - lengths, ends)

    @staticmethod
    def from_lists(lists: Sequence[Sequence[int]]) -> "Ragged":
        bounds = np.fromiter(accumulate(map(len, lists), initial=0), np.int64)
        return Ragged(np.fromiter(chain.from_iterable(lists), np.int64), bounds[:-1], bounds[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Array) -> Self:
        return replace(self, starts=self.starts[rows], ends=self.ends[rows])

    @property
    def lengths(self) -> Array:
        return self.ends - self.starts

    def row(self, index: int) -> Array:
        return self.values[self.starts[index] : self.ends[index]]

    def last(self, count: int) -> Self:
        """The end of each row, at most `count` long."""
        if len(self.values) <= count or not len(self) or self.lengths.max() <= count:
            return self
        return replace(self, starts=np.maximum(self.starts, self.ends - count))

    def places(self) -> tuple[Array, Array]:
        """For every element, row by row: its row and its position in that row."""
        lengths = self.lengths
        rows = np.repeat(np.arange(len(self)), lengths)
        return rows, np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]

    def indices(self) -> Array:
        """Where every element lies in `values`, row by row."""
        if len(self) == 1:  # A lone request comes here several times.
            return np.arange(self.starts[0], self.ends[0])
        lengths = self.lengths
        shifts = (self.ends - lengths.cumsum()).repeat(lengths)
        return shifts + np.arange(len(shifts))

    def pairs(self) -> tuple[Array, Array]:
        """For every element, row by row: its row and its value."""
        return np.arange(len(self)).repeat(self.lengths), self.values[self.indices()]

    def followed_by(self, other: "Ragged") -> "Ragged":
        """Each row, and then the other's."""
        if not other.lengths.any():
            return self
        rows, values = map(np.concatenate, zip(self.pairs(), other.pairs(), strict=True))
        return Ragged.from_lengths(values[rows.argsort(stable=True)], self.lengths + other.lengths)

    def holds(self, lists: Array) -> Array:
        """lists: [rows, k] values, or -1. Whether each is in its own row."""
        rows, values = self.pairs()
        stride = max(lists.max(initial=0), values.max(initial=0)) + 2
        return np.isin(np.arange(len(lists))[:, None] * stride + lists, rows * stride + values)
