"""Which items the same users choose close together."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from fairsid.data.activity import Neighbours
from fairsid.data.events import Events
from fairsid.ragged import Array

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
        user, item, distances = events.user, events.item.astype(np.int32), range(1, REACH + 1)
        rows = [
            d + np.flatnonzero((user[d:] == user[:-d]) & (item[d:] != item[:-d])) for d in distances
        ]
        later, distance = np.concatenate(rows), np.repeat(distances, list(map(len, rows)))
        ends, weight = (item[later], item[later - distance]), (1 / distance).astype(np.float32)
        return cls(np.append(*ends), np.append(*ends[::-1]), np.tile(weight, 2)), np.tile(later, 2)

    def __getitem__(self, rows: Array) -> "Pairs":
        return Pairs(self.item[rows], self.neighbour[rows], self.weight[rows])

    def strongest(self, items: int) -> "Neighbours":
        """Each item's MAX_NEIGHBOURS heaviest neighbours."""
        matrix = self.matrix(items)
        lengths, kept = np.diff(matrix.indptr).astype(np.int64), np.ones(matrix.nnz, bool)
        for item in np.flatnonzero(lengths > MAX_NEIGHBOURS):
            start, end = matrix.indptr[item : item + 2]
            kept[start + np.argsort(-matrix.data[start:end], kind="stable")[MAX_NEIGHBOURS:]] = (
                False
            )
        return Neighbours(matrix.indices[kept], matrix.data[kept], lengths.clip(max=MAX_NEIGHBOURS))

    def matrix(self, items: int) -> sparse.csr_array:
        return sparse.csr_array((self.weight, (self.item, self.neighbour)), (items, items))
