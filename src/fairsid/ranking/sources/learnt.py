"""Sources that search vectors: the generator's, and the items' own."""

import numpy as np

from fairsid.model.beam import beam_search, open_nodes
from fairsid.model.head import TEMPERATURE
from fairsid.ragged import Array
from fairsid.ranking.keyed import best_of_each_row, distinct, find, keys_of, pairs_of
from fairsid.ranking.profiles import Sums
from fairsid.ranking.sources import counted
from fairsid.ranking.sources.search import Search


def generated(search: Search, count: int) -> Array:
    """The generative model's choice."""
    return search.nearest(search.state.trained_items, [search.profiles.dense], count)


def by_id(search: Search, count: int) -> Array:
    """The beam's items, the user's own too. What is in demand makes up for any that are barred."""
    search.profiles.beam = beam(search, max(count, search.policy.beam_width))
    keys, columns = search.profiles.beam
    prompted = search.profiles.lengths[pairs_of(keys)[0]] > 0
    found = search.best(keys[prompted], columns["log_prob"][prompted], count, search.excluded)
    spare = counted.demand(search, count), counted.repeat(search, count)
    rows, items = pairs_of(keys := distinct(found, *spare))
    scores = np.where(find(found, keys) >= 0, np.inf, search.state.demand[items])
    return keys[best_of_each_row(rows, scores, count)[0]]


def beam(search: Search, width: int) -> Sums:
    generator, mask, is_open, barred = search.state.generator, search.mask, None, None
    if mask:
        holds = mask.allowed
        is_open = mask.cached(generator, "open", lambda: open_nodes(generator, holds))
    if search.policy.by_id:  # No other source makes up for beams that seen items would take.
        rows, items = pairs_of(search.excluded)
        members = generator.member[items]
        barred = rows[members >= 0], members[members >= 0]
    start = search.profiles.prefixes
    rows, members, log_probs = beam_search(generator, start, width, is_open, barred)
    order = (keys := keys_of(rows, generator.trained[members])).argsort()
    return Sums(keys[order], {"log_prob": (log_probs + generator.log_shares[members])[order]})


def text(search: Search, count: int) -> Array:
    """Items whose vectors are like those of the last items."""
    return search.nearest(search.state.items_with_events, [search.profiles.text], count)


def new(search: Search, count: int) -> Array:
    """The same among items with no event, which nothing else would reach."""
    queries = [search.profiles.text, search.profiles.dense * TEMPERATURE]
    return search.nearest(search.state.items_without_events, queries, count)
