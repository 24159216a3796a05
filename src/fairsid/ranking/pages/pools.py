"""A batch's candidates under one of two models: of the next basket, or of the rest of a cart."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from fairsid.data.histories import Histories, Queries
from fairsid.ragged import Array, Ragged
from fairsid.ranking.carts.evidence import CartEvidence, CartState
from fairsid.ranking.carts.record import Carts
from fairsid.ranking.keyed import distinct, pairs_of
from fairsid.ranking.lists import retrieve_candidates
from fairsid.ranking.pages.reason_names import Reason
from fairsid.ranking.pages.reasons import (
    SIMILAR,
    Because,
    Evidence,
    best_reasons,
    evidence_of_items,
    links,
    reasons_of_ranker,
)
from fairsid.ranking.pages.rules import Rules
from fairsid.ranking.restrictions import Restrictions
from fairsid.ranking.scorer import Scorer
from fairsid.ranking.sources.admission import Admission

# From logits, visits and items to [pairs, outcomes] probabilities.
Calibrate = Callable[[Array, Array, Array], Array]
CART_REASONS: dict[str, Reason] = {
    "together": "goes_with_basket",
    "text": "similar",
    "own": "chosen_before",
    "demand": "popular",
    "new": "new",
}


@dataclass(frozen=True)
class Visitors:
    """Whom lists are for."""

    queries: Queries
    carts: Ragged

    @classmethod
    def of(cls, queries: Queries, cart: list[int] | None = None) -> Self:
        """All with the same cart."""
        items, starts = np.array(cart or [], int), np.zeros(len(queries), int)
        return cls(queries, Ragged(items, starts, starts + len(items)))

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.queries[rows], self.carts[rows])

    def with_carts_as_events(self) -> Queries:
        if not len(self.carts.values):
            return self.queries
        parts = self.queries.histories.compact(), Histories.bare(self.carts).compact()
        order = np.concatenate([part.places()[0] for part in parts]).argsort(stable=True)
        items, *columns = (
            np.concatenate([getattr(part, name) for part in parts])[order]
            for name in ("values", "times", "types", "quantities")
        )
        starts, ends = parts[0].starts + parts[1].starts, parts[0].ends + parts[1].ends
        return replace(self.queries, histories=Histories(items, starts, ends, *columns))


class Pool(Protocol):
    """Pairs of a request and an item, sorted."""

    rows: Array
    items: Array
    scores: Array  # With boosts and values.

    def probabilities(self, at: Array) -> Array:
        """[pairs, outcomes]."""

    def reasons(self, at: Array) -> list[Because]:
        """For some of one request's pairs."""


# From visitors, their restrictions (all of one kind), the rules and a depth.
Pooling = Callable[[Visitors, Restrictions, Rules, int], Pool]


class RankerPool:
    def __init__(
        self,
        scorer: Scorer,
        calibrate: Calibrate,
        visitors: Visitors,
        restrictions: Restrictions,
        rules: Rules,
        depth: int,
    ) -> None:
        self.scorer, self.calibrate, self.rules, lift = scorer, calibrate, rules, rules.lift
        profiles = scorer.profiles(visitors.with_carts_as_events())
        self.pairs = retrieve_candidates(profiles, restrictions, scorer.policy, depth, lift)
        self.rows, self.items = self.pairs.rows, self.pairs.items
        self.logits, self.visits = scorer.logits(self.pairs), profiles.visits
        self._all: Array | None = None
        if lift and lift.values is not None:  # An expected value needs the calibrated probability.
            self._all = self.probabilities(np.arange(len(self.items)))
            self.scores = np.log(self._all[:, 0].clip(min=1e-30)) + lift.total[self.items]
        else:
            self.scores = self._scores(slice(None), rules.balanced)

    def probabilities(self, at: Array) -> Array:
        if self._all is not None:
            return self._all[at]
        logits = self.logits[at, -self.scorer.ranker.shape.outcomes :]
        return self.calibrate(logits, self.visits[self.rows[at]], self.items[at])

    def reasons(self, at: Array) -> list[Because]:
        gains, scorer = _boosts(self.rules, self.items[at]), self.scorer
        if self.rules.balanced:
            gains["long_tail"] = self._scores(at, True) - self._scores(at, False)
        return reasons_of_ranker(self.pairs, at, scorer, gains)

    def _scores(self, at: Array | slice, balanced: bool) -> Array:
        items, lift = self.items[at], self.rules.lift
        boosts = np.exp(lift.boosts[items]) if lift else 1
        has_history = self.visits["events"][self.rows[at]] > 0
        return self.scorer.scores(items, self.logits[at], has_history, boosts, balanced)


class CartPool:
    """It takes no fairness offsets, which were chosen for another model's probabilities."""

    def __init__(
        self,
        carts: Carts,
        state: CartState,
        visitors: Visitors,
        restrictions: Restrictions,
        rules: Rules,
        depth: int,
    ) -> None:
        self.rules, lift = rules, rules.lift
        self.evidence = evidence = CartEvidence(state, visitors.carts, visitors.queries.histories)
        if restrictions.allows[0]:
            keys = restrictions.allowed_keys()
        else:
            admission = Admission(restrictions.listed, restrictions.mask)
            sources = [evidence.candidates, evidence.own_candidates]
            sources += [lift.candidates] if lift else []
            keys = distinct(*[source(admission, depth) for source in sources])
        self.rows, self.items = pairs_of(keys)
        self.columns, self.logs = evidence.features(keys), np.zeros(len(keys))
        self.models = carts.models[2:] if state.lookalikes else carts.models[:2]
        self.has_history = (evidence.histories.lengths > 0).astype(int)
        for kind in set(self.has_history.tolist()):
            model, at = self.models[kind], np.flatnonzero(self.has_history[self.rows] == kind)
            self.logs[at] = -np.logaddexp(0, -model.logits(model.scaled(self.columns, at)))
        self.scores = self.logs + lift.total[self.items] if lift else self.logs

    def probabilities(self, at: Array) -> Array:
        return np.exp(self.logs[at, None])

    def reasons(self, at: Array) -> list[Because]:
        items, state, row = self.items[at], self.evidence.state, self.rows[at[0]]
        model = self.models[self.has_history[row]]
        groups = [name.partition(".")[0] for name in model.features]
        kept = np.array([*CART_REASONS])[:, None, None] != groups  # All features but one reason's.
        without = -np.logaddexp(0, -model.logits(model.scaled(self.columns, at) * kept))
        gains = dict(zip(CART_REASONS.values(), self.logs[at] - without, strict=True))
        cart = self.evidence.carts.row(row)
        seeds = np.append(cart, items[np.isin(items, self.evidence.histories.row(row))])
        in_cart = np.arange(len(seeds)) < len(cart)
        evidence: dict[Reason, Evidence] = evidence_of_items(state.activity, items) | {
            "goes_with_basket": lambda: links(state.tables, seeds, items) * in_cart,
            "similar": lambda: (
                (state.units(items) @ state.units(seeds).T - SIMILAR).clip(min=0) * in_cart
            ),
            "chosen_before": lambda: 1.0 * (items[:, None] == seeds),
        }
        return best_reasons(gains | _boosts(self.rules, items), evidence, seeds)


def _boosts(rules: Rules, items: Array) -> dict[Reason, Array]:
    return {"boosted": rules.lift.boosts[items]} if rules.lift else {}
