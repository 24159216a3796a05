"""Where candidates come from. Each source applies the filters itself, so none comes up short."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from torch import Tensor

from fairsid.model.beam import beam_search, closed_children
from fairsid.model.head import TEMPERATURE
from fairsid.ragged import Array, Ragged
from fairsid.ranking.keyed import best_of_each_row, distinct, find, keys_of, pairs_of
from fairsid.ranking.policy import Policy
from fairsid.ranking.pools import Pool
from fairsid.ranking.profiles import Profiles
from fairsid.ranking.restrictions import Shelf

BASE_LENGTH = 50  # For a longer list, every source goes deeper.
TEXT_SEEDS = 3  # In a large catalogue, the last items around whose IDs like items are sought.


class Search:
    """Only the source `own` gives the user's own items, so the others are never crowded out."""

    def __init__(
        self, profiles: Profiles, excluded: Ragged, shelf: Shelf | None, policy: Policy
    ) -> None:
        self.profiles, self.state, self.shelf, self.policy = profiles, profiles.state, shelf, policy
        self.excluded = distinct(keys_of(*excluded.pairs()))
        self.barred = distinct(np.concatenate([self.excluded, profiles.own.keys]))

    def best(self, keys: Array, scores: Array, count: int, barred: Array | None = None) -> Array:
        """Each request's best admitted keys."""
        kept = find(self.barred if barred is None else barred, keys) < 0
        if self.shelf:
            kept &= self.shelf.holds[pairs_of(keys)[1]]
        keys = keys[kept]
        return keys[best_of_each_row(pairs_of(keys)[0], scores[kept], count)[0]]

    def nearest(
        self, pool: Pool, queries: list[Tensor], count: int, near: Callable[[], Array]
    ) -> Array:
        """near: for a pool that is too large to score whole, the keys that are worth scoring."""
        if not (len(pool) and self.profiles.lengths.any()):
            return self.barred[:0]
        if len(pool) <= self.policy.exact_up_to:
            keys = keys_of(*pool.best(queries, count, self._barred_pairs, self.shelf))
        else:
            keys = distinct(near())
            keys = self.best(keys, pool.scores(queries, *pairs_of(keys)), count)
        return keys[self.profiles.lengths[pairs_of(keys)[0]] > 0]

    def around_the_last_items(self, pool: Pool) -> Array:
        profiles = self.profiles
        seeds = profiles.events_back < TEXT_SEEDS
        others = pool.around(profiles.items[seeds], self.shelf)
        return keys_of(profiles.rows[seeds, None], others).ravel()

    @cached_property
    def _barred_pairs(self) -> tuple[Array, Array]:
        return pairs_of(self.barred)


def generated(search: Search, count: int) -> Array:
    """The generative model's choice."""
    generator, shelf, profiles = search.state.generator, search.shelf, search.profiles

    def beam() -> Array:
        closed = None
        if shelf:
            holds = shelf.holds
            closed = shelf.noted(
                generator, lambda: closed_children(generator, generator.tensor(holds))
            )
        found = beam_search(
            generator, profiles.states, max(count, search.policy.beam_width), closed
        )
        return keys_of(*(its.cpu().numpy() for its in found))

    return search.nearest(search.state.trained, [profiles.dense], count, beam)


def together(search: Search, count: int) -> Array:
    """What others chose with the history's items, and is in demand."""
    keys, sums = search.profiles.neighbours
    strength = sums["next_fast"] + sums["shared_fast"] + sums["shared_slow"] + 1e-3 * sums["near"]
    strength += sums["lately_slow"]
    return search.best(keys, strength * search.state.demand[pairs_of(keys)[1]] ** 0.3, count)


def own(search: Search, count: int) -> Array:
    keys, demand = search.profiles.own.keys, search.state.demand
    scores = search.profiles.own_slow * demand[pairs_of(keys)[1]] ** 0.3
    return search.best(keys, scores, count, search.excluded)


def demand(search: Search, count: int) -> Array:
    """Best sellers. It reaches every item, and so it fills any list."""
    order, requests = search.state.best_sellers, len(search.profiles)
    # What is barred can push a list only so far down.
    reaches = count + np.bincount(pairs_of(search.barred)[0], minlength=requests)
    order = search.shelf.first(order, reaches.max()) if search.shelf else order
    rows, places = Ragged.from_lengths(order, reaches.clip(max=len(order))).places()
    return search.best(keys_of(rows, order[places]), -places, count)


def text(search: Search, count: int) -> Array:
    """Items whose vectors are like those of the last items."""
    pool = search.state.sold
    return search.nearest(
        pool, [search.profiles.text], count, lambda: search.around_the_last_items(pool)
    )


def new(search: Search, count: int) -> Array:
    """The same among items with no event, which nothing else would reach."""
    pool, profiles = search.state.unsold, search.profiles
    queries = [profiles.dense * TEMPERATURE, profiles.text]
    return search.nearest(pool, queries, count, lambda: search.around_the_last_items(pool))


def segment(search: Search, count: int) -> Array:
    """What users with the same attributes choose."""
    found = search.profiles.favourites
    parts = [
        search.best(its.keys, its.columns["share"], max(1, count // len(found))) for its in found
    ]
    return np.concatenate([search.barred[:0], *parts])


# Each gives at most so many keys for each request: admitted, and from that request alone.
SOURCES: dict[str, Callable[[Search, int], Array]] = {
    source.__name__: source for source in (generated, together, own, demand, text, new, segment)
}
FILLERS = ("demand", "own")  # They reach every item between them, so neither can be left out.
DEPTHS = {
    "generated": 100,
    "together": 70,
    "own": 120,
    "demand": 50,
    "text": 20,
    "new": 10,
    "segment": 30,
}


def candidates(search: Search, k: int) -> Array:
    """Sorted keys, at least k for each request if so many are admitted."""
    depths = search.policy.sources
    stretch = max(1, k / BASE_LENGTH)
    counts = {name: round(depth * stretch) for name, depth in depths.items()}
    counts |= {name: max(k, BASE_LENGTH, counts.get(name, 0)) for name in FILLERS}
    return distinct(np.concatenate([SOURCES[name](search, n) for name, n in counts.items()]))
