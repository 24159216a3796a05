"""What a model is asked: histories with their times and event types, and the moment."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fairsid.ragged import Array, Ragged

NO_TIME, NO_TYPE = np.iinfo(np.int64).min // 4, -1  # Differences of times must not overflow.


@dataclass(frozen=True)
class Histories(Ragged):
    """Items, oldest first. Each column is as long as `values`."""

    times: Array  # Milliseconds. Only the last entries of a history may lack one.
    types: Array
    quantities: Array  # NaN where unknown.

    @classmethod
    def bare(cls, items: Ragged) -> Self:
        size = len(items.values)
        unknown = np.full(size, NO_TIME), np.full(size, NO_TYPE, np.int8)
        return cls(items.values, items.starts, items.ends, *unknown, np.full(size, np.nan, "f"))

    def compact(self) -> Self:
        """With its rows end to end, and nothing else."""
        at, ends = self.indices(), (lengths := self.lengths).cumsum()
        columns = self.times[at], self.types[at], self.quantities[at]
        return type(self)(self.values[at], ends - lengths, ends, *columns)

    def only(self, kept: Array) -> Self:
        """kept: [values] bool."""
        before = np.append(0, kept.cumsum())
        columns = self.times[kept], self.types[kept], self.quantities[kept]
        return type(self)(self.values[kept], before[self.starts], before[self.ends], *columns)


@dataclass(frozen=True)
class Queries:
    """All that the features know of each request."""

    histories: Histories
    now: Array  # Milliseconds, or NO_TIME.
    segments: Array  # [requests, user attributes] -1 where unknown.

    def __len__(self) -> int:
        return len(self.now)

    def __getitem__(self, rows: slice | Array) -> Self:
        parts = self.histories[rows], self.now[rows], self.segments[rows]
        return replace(self, histories=parts[0], now=parts[1], segments=parts[2])
