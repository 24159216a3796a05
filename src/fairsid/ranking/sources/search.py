"""What a source is given: a batch of requests, and the items that each may not get."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from torch import Tensor

from fairsid.ragged import Array, Ragged
from fairsid.ranking.keyed import best_of_each_row, distinct, find, keys_of, pairs_of
from fairsid.ranking.policy import Policy
from fairsid.ranking.profiles import Profiles
from fairsid.ranking.restrictions import ItemMask
from fairsid.ranking.vector_index import VectorIndex

TEXT_SEEDS = 3  # In a large catalogue, the last items around whose IDs like items are sought.


class Search:
    """Only the source `repeat` gives the user's own items, so the others are never crowded out."""

    def __init__(
        self, profiles: Profiles, excluded: Ragged, mask: ItemMask | None, policy: Policy
    ) -> None:
        self.profiles, self.state, self.mask, self.policy = profiles, profiles.state, mask, policy
        self.excluded = distinct(keys_of(*excluded.pairs()))
        self.barred = distinct(np.concatenate([self.excluded, profiles.own.keys]))

    def best(self, keys: Array, scores: Array, count: int, barred: Array | None = None) -> Array:
        """Each request's best admitted keys."""
        kept = find(self.barred if barred is None else barred, keys) < 0
        if self.mask:
            kept &= self.mask.allowed[pairs_of(keys)[1]]
        keys = keys[kept]
        return keys[best_of_each_row(pairs_of(keys)[0], scores[kept], count)[0]]

    def nearest(
        self, index: VectorIndex, queries: list[Tensor], count: int, near: Callable[[], Array]
    ) -> Array:
        """near: for an index that is too large to score whole, the keys that are worth scoring."""
        if not (len(index) and self.profiles.lengths.any()):
            return self.barred[:0]
        if len(index) <= self.policy.exact_up_to:
            keys = keys_of(*index.best(queries, count, self._barred_pairs, self.mask))
        else:
            keys = distinct(near())
            keys = self.best(keys, index.scores(queries, *pairs_of(keys)), count)
        return keys[self.profiles.lengths[pairs_of(keys)[0]] > 0]

    def around_the_last_items(self, index: VectorIndex) -> Array:
        profiles = self.profiles
        seeds = profiles.events_back < TEXT_SEEDS
        others = index.around(profiles.items[seeds], self.mask)
        return keys_of(profiles.rows[seeds, None], others).ravel()

    @cached_property
    def _barred_pairs(self) -> tuple[Array, Array]:
        return pairs_of(self.barred)
