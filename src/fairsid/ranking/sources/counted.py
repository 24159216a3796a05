"""Sources that read the snapshot's counts."""

import numpy as np

from fairsid.ragged import Array, Ragged
from fairsid.ranking.keyed import keys_of, pairs_of
from fairsid.ranking.sources.search import Search


def cooccurrence(search: Search, count: int) -> Array:
    """What others chose with the history's items, and is in demand."""
    keys, sums = search.profiles.neighbours
    strength = sums["next_fast"] + sums["shared_fast"] + sums["shared_slow"] + 1e-3 * sums["near"]
    strength += sums["lately_slow"]
    return search.best(keys, strength * search.state.demand[pairs_of(keys)[1]] ** 0.3, count)


def repeat(search: Search, count: int) -> Array:
    keys, demand = search.profiles.own.keys, search.state.demand
    scores = search.profiles.own_slow * demand[pairs_of(keys)[1]] ** 0.3
    return search.best(keys, scores, count, search.excluded)


def demand(search: Search, count: int) -> Array:
    """Best sellers. It reaches every item, and so it fills any list."""
    return _first_of(search, "best_sellers", count)


def popular(search: Search, count: int) -> Array:
    """The best sellers of all time."""
    return _first_of(search, "most_chosen", count)


def _first_of(search: Search, ordering: str, count: int) -> Array:
    order, requests = getattr(search.state, ordering), len(search.profiles)
    # What is barred can push a list only so far down.
    reaches = count + np.bincount(pairs_of(search.barred)[0], minlength=requests)
    if mask := search.mask:
        order = mask.cached(search.state, ordering, lambda: order[mask.allowed[order]].astype("i"))
    rows, places = Ragged.from_lengths(order, reaches.clip(max=len(order))).places()
    return search.best(keys_of(rows, order[places]), -places, count)


def segment(search: Search, count: int) -> Array:
    """What users with the same attributes choose."""
    found = search.profiles.favourites
    parts = [
        search.best(sums.keys, sums.columns["share"], max(1, count // len(found))) for sums in found
    ]
    return np.concatenate([search.barred[:0], *parts])
