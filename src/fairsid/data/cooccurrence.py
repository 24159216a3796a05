"""Which items the same users choose close together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fairsid.data.events import Events
from fairsid.ragged import Array, Ragged

REACH = 3
MAX_NEIGHBOURS = 64


@dataclass(frozen=True)
class Pairs:
    """Two events of one user, d <= REACH apart, add 1/d to their items' pair, in both orders."""

    item: Array
    neighbour: Array
    weight: Array

    @classmethod
    def of(cls, events: Events) -> tuple[Self, Array]:
        """The pairs, and the row of each one's later event."""
        distance = np.arange(1, REACH + 1).repeat(len(events))
        later = np.tile(np.arange(len(events)), REACH)
        earlier = (later - distance).clip(min=0)
        kept = (later >= distance) & (events.user[later] == events.user[earlier])
        kept &= events.item[later] != events.item[earlier]
        ends = events.item[later[kept]], events.item[earlier[kept]]
        weight = np.tile(np.float32(1) / distance[kept].astype(np.float32), 2)
        return cls(np.append(*ends), np.append(*ends[::-1]), weight), np.tile(later[kept], 2)

    def __getitem__(self, rows: Array) -> "Pairs":
        return Pairs(self.item[rows], self.neighbour[rows], self.weight[rows])

    def strongest(self, items: int) -> "Neighbours":
        keys, pair = np.unique(self.item * items + self.neighbour, return_inverse=True)
        weights = np.bincount(pair, self.weight).astype(np.float32)
        lengths = np.bincount(keys // items, minlength=items)
        order = np.lexsort((-weights, keys // items))
        kept = order[Ragged.from_lengths(order, lengths).places()[1] < MAX_NEIGHBOURS]
        return Neighbours(keys[kept] % items, weights[kept], lengths.clip(max=MAX_NEIGHBOURS))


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
        return owners, self.items[places], self.weights[places]
