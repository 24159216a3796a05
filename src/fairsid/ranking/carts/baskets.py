"""A log's baskets, and which items share them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fairsid.data.counts.activity import Neighbours
from fairsid.data.events import Events
from fairsid.data.histories import Histories
from fairsid.ragged import Array, Ragged
from fairsid.ranking.carts.record import BasketCounts
from fairsid.ranking.keyed import MAX_ROWS, Groups, best_of_each_row, keys_of, pairs_of

SESSION_GAP = 30 * 60 * 1000  # A longer pause, in milliseconds, begins another basket.
MAX_EVENTS = 2 * 10**6  # The newest that are read.
RUN = 60  # A longer basket is counted in runs of this length, since pairs grow with the square.
HALF_LIFE = 0.5  # As a share of the log.
PRIOR = 4  # Baskets added to each item's, so that one chance meeting makes no neighbour.
MAX_NEIGHBOURS, PAIRS_PER_CHUNK = 200, 2**19


class Baskets(NamedTuple):
    items: Ragged  # Distinct, in the log's order.
    starts: Array  # [baskets] the first event of each.

    @classmethod
    def of(cls, events: Events, has_times: bool) -> "Baskets":
        """One user's events with no long pause between them: an order, or a session."""
        opens = np.diff(events.time, prepend=0) > SESSION_GAP * has_times
        opens |= np.diff(events.user, prepend=-1) != 0
        basket = opens.cumsum() - 1
        kept = np.sort(np.unique(keys_of(basket, events.item), return_index=True)[1])
        return cls(
            Ragged.from_lengths(events.item[kept], np.bincount(basket[kept])), opens.nonzero()[0]
        )


def opens_a_basket(histories: Histories) -> Array:
    """[events] of compact histories."""
    opens = np.diff(histories.times, prepend=0) > SESSION_GAP
    opens[histories.starts[histories.lengths > 0]] = True
    return opens


def count_baskets(events: Events, items: int, has_times: bool) -> BasketCounts:
    baskets, starts = Baskets.of(events, has_times)
    age = 1 - np.sort(events.time).searchsorted(events.time[starts], side="right") / len(events)
    (basket, place), sizes = baskets.places(), baskets.lengths
    weights = (np.exp2(-age / HALF_LIFE) / np.sqrt(sizes))[basket] * (sizes > 1)[basket]
    weights /= max(weights.mean(), 1e-9)
    totals = np.bincount(baskets.values, weights, items)
    # For each entry, item by item, the run that it lies in.
    order = np.argsort(baskets.values, kind="stable")
    firsts = np.arange(len(place)) - place % RUN
    runs = Ragged(baskets.values, firsts, np.minimum(firsts + RUN, baskets.ends[basket]))[order]
    owners, weights = baskets.values[order], weights[order]
    work = np.bincount(owners, runs.lengths, items).cumsum() // PAIRS_PER_CHUNK
    edges = np.union1d(np.flatnonzero(np.diff(work)) + 1, [*range(0, items, MAX_ROWS), items])
    parts = []
    for first, end in pairwise(edges.tolist()):
        at = slice(*owners.searchsorted([first, end]))
        entries, others = runs[at].pairs()
        groups = Groups.of(keys_of(owners[at][entries] - first, others))
        shared = np.bincount(groups.labels, weights[at][entries])
        rows, others = pairs_of(groups.keys)
        strengths = shared * (rows + first != others) / np.sqrt(totals[others] + PRIOR)
        best = best_of_each_row(rows, strengths, MAX_NEIGHBOURS)[0]
        best = best[strengths[best] > 0]
        lengths = np.bincount(rows[best], minlength=end - first)
        parts.append((others[best].astype("i"), shared[best].astype("f"), lengths))
    pairs = Neighbours(*map(np.concatenate, zip(*parts, strict=True)))
    return BasketCounts(pairs, totals.astype("f"))
