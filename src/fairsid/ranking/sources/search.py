"""What a source is given: a batch of requests, and the items that each may not get."""

from collections.abc import Callable

from fairsid.ragged import Array, Ragged
from fairsid.ranking.keyed import distinct, keys_of, pairs_of
from fairsid.ranking.policy import Policy
from fairsid.ranking.profiles import Profiles
from fairsid.ranking.restrictions import ItemMask
from fairsid.ranking.sources.admission import Admission
from fairsid.ranking.vector_index import VectorIndex

TEXT_SEEDS = 3  # In a large catalogue, the last items around whose IDs like items are sought.


class Search(Admission):
    """Only the source `repeat` gives the user's own items, so the others are never crowded out."""

    def __init__(
        self, profiles: Profiles, excluded: Ragged, mask: ItemMask | None, policy: Policy
    ) -> None:
        super().__init__(excluded, mask)
        self.profiles, self.state, self.policy = profiles, profiles.state, policy
        self.barred = distinct(self.excluded, profiles.own.keys)

    def nearest(
        self, index: VectorIndex, queries: list[Array], count: int, near: Callable[[], Array]
    ) -> Array:
        """near: for an index that is too large to score whole, the keys that are worth scoring."""
        if not (len(index) and len(self.profiles.items)):
            return self.barred[:0]
        if len(index) <= self.policy.exact_up_to:
            keys = index.best(queries, count, self.barred, self.mask)
        else:
            keys = distinct(near())
            keys = self.best(keys, index.scores(queries, keys), count)
        if self.profiles.all_have_history:
            return keys
        return keys[self.profiles.lengths[pairs_of(keys)[0]] > 0]

    def around_the_last_items(self, index: VectorIndex) -> Array:
        profiles = self.profiles
        seeds = profiles.events_back < TEXT_SEEDS
        others = index.around(profiles.items[seeds], self.mask)
        return keys_of(profiles.rows[seeds, None], others).ravel()
