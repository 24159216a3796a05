"""What is chosen by the users who would most likely have filled this cart.

Pairs of items cannot say that three go together, but a few users' histories can. They are read
from the snapshot's own, so a user who is erased there is gone here.
"""

from functools import lru_cache, partial

import numpy as np

from fairsid.data.counts.activity import Neighbours
from fairsid.data.histories import Histories
from fairsid.ragged import Array, Ragged
from fairsid.ranking.carts.baskets import MAX_EVENTS, opens_a_basket
from fairsid.ranking.keyed import keys_of, pairs_of

HALF_LIFE = 0.4  # As a share of the log.
# By feature: events of an average user that are added to each user's, and an exponent of the odds.
WAYS = {"sharp": (100, 1.0), "soft": (30, 0.7)}
NEAREST, USERS_PER_ITEM, ITEMS_PER_USER = 100, 2000, 500


class Lookalikes:
    def __init__(self, histories: Histories, items: int) -> None:
        histories = histories.compact()
        times, users = np.sort(histories.times)[-MAX_EVENTS:], histories.places()[0]
        read = histories.times >= times[0]
        age = 1 - times.searchsorted(histories.times[read], side="right") / len(times)
        users, weights = users[read], np.exp2(-age / HALF_LIFE)
        keys, pair = np.unique(keys_of(users, histories.values[read]), return_inverse=True)
        self.visits = np.bincount(users, weights * opens_a_basket(histories)[read], len(histories))
        self.events = np.bincount(users, weights, len(histories))
        (users, chosen), weights = pairs_of(keys), np.bincount(pair, weights)
        self.shares = (np.bincount(chosen, weights, items) + 0.5) / (weights.sum() + 0.5 * items)
        self.users = _heaviest(chosen, users, weights, items, USERS_PER_ITEM)
        per_visit = weights / (self.visits[users] + 1)
        self.items = _heaviest(users, chosen, per_visit, len(histories), ITEMS_PER_USER)
        self._everyone = lru_cache(None)(partial(_total_odds, self.visits, self.events))

    def chances(self, cart: Array, items: Array) -> Array:
        """[ways, items] of being in a visit of theirs, by Bayes' rule over the users."""
        lengths, users, weights = self.users.of(cart)
        users, user = np.unique(users, return_inverse=True)
        ratios, odds, gains = weights / self.shares[cart].repeat(lengths), [], []
        for prior, power in WAYS.values():
            fits = np.exp(power * np.bincount(user, np.log1p(ratios / prior), len(users)))
            without = self.visits[users] * (1 + self.events[users] / prior) ** (-power * len(cart))
            odds.append(without * fits)
            gains.append(without @ (fits - 1))
        posteriors = np.array(odds) / (gains + self._everyone(len(cart)))[:, None]
        nearest = np.argsort(-posteriors.sum(0), kind="stable")[:NEAREST]
        lengths, chosen, rates = self.items.of(users[nearest])
        places = np.full(len(self.shares), len(items), np.int32)
        places[items] = np.arange(len(items))
        cells = np.arange(len(nearest)).repeat(lengths), places[chosen]
        table = np.zeros((len(nearest), len(items) + 1))
        table[cells] = rates
        return posteriors[:, nearest] @ table[:, :-1]


def _total_odds(visits: Array, events: Array, size: int) -> Array:
    """[ways] of all users, had none of them chosen any of a cart of this size."""
    return np.array(
        [visits @ (1 + events / prior) ** (-power * size) for prior, power in WAYS.values()]
    )


def _heaviest(owners: Array, others: Array, weights: Array, count: int, most: int) -> Neighbours:
    order, lengths = np.lexsort((-weights, owners)), np.bincount(owners, minlength=count)
    order = order[Ragged.from_lengths(order, lengths).places()[1] < most]
    return Neighbours(others[order].astype("i"), weights[order].astype("f"), lengths.clip(max=most))
