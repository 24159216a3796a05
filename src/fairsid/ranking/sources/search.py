"""What a source is given: a batch of requests, and the items that each may not get."""

from fairsid.ragged import Array, Ragged
from fairsid.ranking.keyed import distinct, pairs_of
from fairsid.ranking.policy import Policy
from fairsid.ranking.profiles import Profiles
from fairsid.ranking.restrictions import ItemMask
from fairsid.ranking.sources.admission import Admission
from fairsid.ranking.vector_index import VectorIndex

MIN_SEARCHED = 40  # Fewer candidates are sought as widely as this many.


class Search(Admission):
    """Only the source `repeat` gives the user's own items, so the others are never crowded out."""

    def __init__(
        self, profiles: Profiles, excluded: Ragged, mask: ItemMask | None, policy: Policy
    ) -> None:
        super().__init__(excluded, mask)
        self.profiles, self.state, self.policy = profiles, profiles.state, policy
        self.barred = distinct(self.excluded, profiles.own.keys)

    def nearest(self, index: VectorIndex, queries: list[Array], count: int) -> Array:
        if not (len(index) and len(self.profiles.items)):
            return self.barred[:0]
        if len(index) <= self.policy.exact_up_to:
            keys = index.best(queries, count, self.barred, self.mask)
        else:
            scored = self.policy.beam_width * max(count, MIN_SEARCHED)
            keys = index.near(queries, count, self.barred, self.mask, scored)
        if self.profiles.all_have_history:
            return keys
        return keys[self.profiles.lengths[pairs_of(keys)[0]] > 0]
