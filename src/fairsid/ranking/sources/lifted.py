"""Candidates that a shop's boosts and values favour, which the other sources know nothing of."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairsid.ragged import Array
from fairsid.ranking.keyed import pairs_of
from fairsid.ranking.sources.admission import Admission
from fairsid.ranking.sources.search import Search

SHARE = 0.4  # Each way of finding them gives this share of the list's depth.


@dataclass(frozen=True, eq=False)
class Lift:
    """[items] the logs of what multiplies each item's probability."""

    boosts: Array
    values: Array | None
    demand: Array

    @cached_property
    def total(self) -> Array:
        return self.boosts if self.values is None else self.boosts + self.values

    @cached_property
    def best_sellers(self) -> Array:
        return np.argsort(-self.total - np.log(self.demand), kind="stable")

    @cached_property
    def most_boosted(self) -> Array:
        """A boost is often for items that have not sold yet."""
        return self.best_sellers[np.argsort(-self.boosts[self.best_sellers], kind="stable")]

    def candidates(self, admission: Admission, depth: int) -> Array:
        orderings, count = ("best_sellers", "most_boosted"), round(SHARE * depth)
        return np.concatenate([admission.first_of(self, name, count) for name in orderings])

    def personal(self, search: Search, depth: int) -> Array:
        """Among all that goes with the history."""
        keys, sums = search.profiles.neighbours
        items = pairs_of(keys)[1]
        strengths = np.log(sums["next_slow"] + sums["shared_slow"] + sums["lately_slow"] + 1e-6)
        return search.best(keys, strengths + self.total[items], round(SHARE * depth))
