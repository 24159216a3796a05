"""Who will choose an item: how much each user will choose at all, times their liking for it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairsid.data.histories import NO_TIME, Queries
from fairsid.ragged import Array
from fairsid.ranking.carts.baskets import opens_a_basket
from fairsid.ranking.carts.regression import poisson
from fairsid.ranking.features.pairs import Pairs
from fairsid.ranking.keyed import keys_of
from fairsid.ranking.lists import batches
from fairsid.ranking.scorer import Scorer
from fairsid.ranking.threads import in_threads

PERIOD = 0.12  # A period is as long as this newest share of the events took.
HALF_LIVES = (0.5, 2, 8)  # In periods.
MAX_FITTED = 200_000  # Users.
LIKING_PRIOR, LIKING_WEIGHT = 30, 0.6  # Events of an average user added to each; and its exponent.
# The ranker's part of the score grows to the first as the item's events pass the second.
RANKER_WEIGHT, TRUSTED_EVENTS = 0.7, 10


class Forecast(NamedTuple):
    """[users] the logs of what each is expected to do in the next period."""

    visits: Array
    events: Array


class Audience:
    def __init__(self, scorer: Scorer, queries: Queries) -> None:
        self.scorer, self.queries, self.histories = scorer, queries, queries.histories.compact()
        self.users = self.histories.places()[0]

    @cached_property
    def forecast(self) -> Forecast:
        """Learnt from how the users' earlier events foretold the log's last period."""
        times, lengths = self.histories.times, self.histories.lengths
        start = np.sort(times)[int((1 - PERIOD) * len(times))]
        if (
            not self.scorer.state.vocabulary.has_times
            or not NO_TIME < times.min() < start < times.max()
        ):
            return Forecast(*[np.log(PERIOD * lengths.clip(min=1))] * 2)
        opens, period = opens_a_basket(self.histories), times.max() + 1 - start
        then, now = (self._habits(end, period, opens) for end in (start, start + period))
        known = np.flatnonzero(self._total(times < start))[:MAX_FITTED]
        now, rates = now.clip(then[known].min(0), then[known].max(0)), []
        for counted in (opens, True):
            weights = poisson(then[known], self._total((times >= start) & counted)[known])
            rates.append(now @ weights[:-1] + weights[-1])
        return Forecast(*rates)

    def scores(self, items: Array) -> Array:
        """[users, items] for distinct, sorted items. They compare users, not items."""
        visits, events = (column[:, None] for column in self.forecast)
        scores, counts = (
            events + LIKING_WEIGHT * self._liking(items),
            self.scorer.state.activity.counts,
        )
        if len(sold := np.flatnonzero(counts[items])):
            trust = RANKER_WEIGHT * counts[items[sold]] / (counts[items[sold]] + TRUSTED_EVENTS)
            scores[:, sold] += trust * (visits + self._in_a_visit(items[sold]) - scores[:, sold])
        return scores

    def _total(self, values: Array) -> Array:
        return np.bincount(self.users, values, len(self.histories))

    def _habits(self, end: int, period: int, opens: Array) -> Array:
        """[users, features] how often, how much and how lately, before this time."""
        known, ages = self.histories.times < end, (end - self.histories.times).clip(min=0) / period
        columns = [np.log1p(self._total(known & opens))]
        for half_life in HALF_LIVES:
            weights = known * np.exp2(-ages / half_life)
            columns += [np.log(self._total(weights * opens) + 0.1), np.log1p(self._total(weights))]
        newest, oldest = np.full(len(self.histories), ages.max()), np.zeros(len(self.histories))
        np.minimum.at(newest, self.users[known], ages[known])
        np.maximum.at(oldest, self.users[known], ages[known])
        return np.column_stack([*columns, np.log(newest + 0.03), np.log(oldest + 0.03)])

    def _liking(self, items: Array) -> Array:
        """[users, items] the log of how much more of their choices than others' are like it."""
        vectors, columns = self.scorer.state.vectors, []
        for item in items.tolist():
            likeness = (vectors @ vectors[item]).clamp(min=0).square().cpu().numpy() + 1e-6
            own = self._total(terms := likeness[self.histories.values]) / terms.mean()
            columns.append((own + LIKING_PRIOR) / (self.histories.lengths + LIKING_PRIOR))
        return np.log(np.column_stack(columns))

    def _in_a_visit(self, items: Array) -> Array:
        """[users, items] the log of the ranker's probability."""
        scorer = self.scorer

        def scores(rows: Array) -> Array:
            keys = keys_of(np.arange(len(rows))[:, None], items).ravel()
            pairs = Pairs(scorer.profiles(self.queries[rows]), keys)
            has_history = pairs.profiles.lengths[pairs.rows] > 0
            return scorer.scores(pairs.items, scorer.logits(pairs), has_history, balanced=False)

        parts = in_threads(scores, batches(np.arange(len(self.queries))), scorer.model.is_compact)
        return np.concatenate([*parts]).reshape(-1, len(items))
