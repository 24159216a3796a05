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


class Admission:
    """Picks among the items that each request may get."""

    def __init__(self, excluded: Ragged, mask: ItemMask | None) -> None:
        self.requests, self.mask = len(excluded), mask
        self.barred = self.excluded = distinct(keys_of(*excluded.pairs()))

    def best(self, keys: Array, scores: Array, count: int, barred: Array | None = None) -> Array:
        """Each request's best admitted keys."""
        kept = find(self.barred if barred is None else barred, keys) < 0
        if self.mask:
            kept &= self.mask.allowed[pairs_of(keys)[1]]
        keys = keys[kept]
        return keys[best_of_each_row(pairs_of(keys)[0], scores[kept], count)[0]]

    def first_of(self, owner: object, ordering: str, count: int) -> Array:
        """Each request's first admitted items. ordering: the owner's attribute that lists all."""
        order = getattr(owner, ordering)
        # What is barred can push a list only so far down.
        reaches = count + np.bincount(pairs_of(self.barred)[0], minlength=self.requests)
        if mask := self.mask:
            order = mask.cached(owner, ordering, lambda: order[mask.allowed[order]].astype("i"))
        rows, places = Ragged.from_lengths(order, reaches.clip(max=len(order))).places()
        return self.best(keys_of(rows, order[places]), -places, count)


class Search(Admission):
    """Only the source `repeat` gives the user's own items, so the others are never crowded out."""

    def __init__(
        self, profiles: Profiles, excluded: Ragged, mask: ItemMask | None, policy: Policy
    ) -> None:
        super().__init__(excluded, mask)
        self.profiles, self.state, self.policy = profiles, profiles.state, policy
        self.barred = distinct(np.concatenate([self.excluded, profiles.own.keys]))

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
