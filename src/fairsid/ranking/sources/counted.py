"""Sources that read the snapshot's counts."""

import numpy as np

from fairsid.ragged import Array
from fairsid.ranking.keyed import ITEM_MASK
from fairsid.ranking.sources.search import Search


def cooccurrence(search: Search, count: int) -> Array:
    """What others chose with the history's items, and is in demand."""
    keys, sums = search.profiles.neighbours
    strength = sums["next_fast"] + sums["shared_fast"] + sums["shared_slow"] + 1e-3 * sums["near"]
    strength += sums["lately_slow"]
    return search.best(keys, strength * search.state.damped_demand[keys & ITEM_MASK], count)


def repeat(search: Search, count: int) -> Array:
    keys = search.profiles.own.keys
    scores = search.profiles.own_slow * search.state.damped_demand[keys & ITEM_MASK]
    return search.best(keys, scores, count, search.excluded)


def demand(search: Search, count: int) -> Array:
    """Best sellers. It reaches every item, and so it fills any list."""
    return search.first_of(search.state, "best_sellers", count)


def popular(search: Search, count: int) -> Array:
    """The best sellers of all time."""
    return search.first_of(search.state, "most_chosen", count)


def segment(search: Search, count: int) -> Array:
    """What users with the same attributes choose."""
    found = search.profiles.favourites
    parts = [
        search.best(sums.keys, sums.columns["share"], max(1, count // len(found))) for sums in found
    ]
    return np.concatenate([search.barred[:0], *parts])
