"""What users have been doing lately. It is counted, not learnt, so it needs no training."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairsid.ragged import Array, Ragged

GROUPS = 5


def popularity_groups(counts: Array) -> Array:
    """[items] five groups of equally many items by their events, 0 the most popular."""
    return np.argsort(np.argsort(-counts, kind="stable")) * GROUPS // len(counts)


@dataclass(frozen=True)
class Neighbours:
    """Each item's neighbours and their weights, item by item. A neighbour may be listed twice."""

    items: Array
    weights: Array
    lengths: Array  # [items]

    def __add__(self, other: "Neighbours") -> "Neighbours":
        at = self.ends.repeat(other.lengths)
        items, weights = (
            np.insert(self.items, at, other.items),
            np.insert(self.weights, at, other.weights),
        )
        return Neighbours(items, weights, self.lengths + other.lengths)

    @cached_property
    def ends(self) -> Array:
        return self.lengths.cumsum()

    def of(self, items: Array) -> tuple[Array, Array, Array]:
        """Each neighbour of these items: its index into `items`, itself, and its weight."""
        ends = self.ends[items]
        entries = Ragged(self.items, ends - self.lengths[items], ends)
        owners, places = entries.places()
        places += entries.starts[owners]
        return owners, self.items[places].astype(np.int64), self.weights[places]


@dataclass(frozen=True)
class Activity:
    counts: Array  # [items] events so far.
    recent_counts: Array  # [items]
    neighbours: tuple[Neighbours, ...]  # They add up.
    unknown: Array | None = None  # [items] in no catalogue file and no event, so not recommendable.

    def neighbours_of(self, items: Array) -> tuple[Array, ...]:
        """As `Neighbours.of`."""
        parts = zip(*(part.of(items) for part in self.neighbours), strict=True)
        return tuple(map(np.concatenate, parts))
