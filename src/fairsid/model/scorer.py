"""An item's score for a request: a weighted sum of signals, less the frequency correction."""

from copy import copy
from dataclasses import dataclass
from typing import Self

import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from fairsid.model.frequency import Frequencies, frequency_penalty
from fairsid.model.item_sets import ItemSets
from fairsid.model.network import GenerativeModel
from fairsid.model.pairs import pair_dots
from fairsid.ragged import Array, Ragged

# In a user's text profile, each item weighs this share of the one after it.
PROFILE_DECAY = 0.7


class Weights(BaseModel, frozen=True):
    ids: float = 0.5  # Log-probability of generating the item.
    dense: float = 0.5  # Cosine of the user's state and the item, over the temperature.
    similar: float = 0  # Cosine of the user's text profile and the item's vector.
    own: float = 0  # 1 if the history holds the item.
    own_count: float = 0  # Log of how often it does.
    own_popular: float = 0  # `own` times `popular`, which says little about buying again.
    recent: float = 0  # Log of the item's recent events, plus one.
    popular: float = 0  # Log of its training events, plus one.
    new: float = 0  # 1 if it has no training event.


class Policy(BaseModel, frozen=True):
    """How a trained model is decoded. All but the beam's width is chosen on validation data."""

    beam_width: int
    exclude_seen: bool
    weights: Weights = Weights()
    frequencies: Frequencies = "item"
    strength: float = 0


@dataclass(frozen=True)
class Query:
    """A batch of requests, each with a history."""

    states: Tensor  # [requests, width]
    dense: Tensor  # [requests, width]
    profiles: Tensor  # [requests, dimensions]
    own: ItemSets

    def __len__(self) -> int:
        return len(self.states)


class Scorer:
    """A frozen model, with everything that does not depend on the request worked out once."""

    @torch.no_grad()
    def __init__(self, model: GenerativeModel, policy: Policy, recent_counts: Array) -> None:
        self.model, self.policy = model, policy
        self.table = model.item_table()
        self.units = normalize(self.table)
        self._penalty = policy.strength * frequency_penalty(model, policy.frequencies)
        self._set_priors(recent_counts)

    def as_of(self, recent_counts: Array, unknown: Array | None = None) -> Self:
        """This scorer at another moment. Items that were `unknown` then score -inf."""
        other = copy(self)
        other._set_priors(recent_counts, unknown)
        return other

    def _set_priors(self, recent_counts: Array, unknown: Array | None = None) -> None:
        counts = self.model.items.counts.float()
        recent = torch.tensor(recent_counts, dtype=counts.dtype, device=counts.device)
        self.item_signals = {
            "recent": recent.log1p(),
            "popular": counts.log1p(),
            "new": (counts == 0).float(),
        }
        absent = torch.zeros_like(counts)
        if unknown is not None:
            absent[unknown] = -torch.inf
        # Normalised, or every probability would rise whenever more items are in fashion.
        self.priors = (self._weigh(self.item_signals) + absent).log_softmax(0) - self._penalty
        # By how much the priors change a node's probability, were its items chosen by popularity.
        shifted = (counts + 1) * (self.priors - self.priors.max()).exp().clamp(min=1e-30)
        self.node_priors = [
            (level.total(shifted) / level.total(counts + 1)).log()
            for level in self.model.tree.levels
        ]
        # With no history: recent best sellers, smoothed by training events.
        demand = recent + (counts + 1) / (counts.max() + 2)
        self.fallback = (demand.log() + absent).log_softmax(0)
        self.best_sellers = self.fallback.argsort(descending=True, stable=True)

    @torch.no_grad()
    def query(self, histories: Ragged) -> Query:
        model, device = self.model, self.model.device
        window = histories.last(model.settings.history)
        rows, positions = (torch.tensor(array, device=device) for array in window.places())
        items = torch.tensor(window.pairs()[1], device=device)
        lengths = torch.tensor(window.lengths, device=device)
        ends = lengths.cumsum(0)
        states = model.backbone(self.table.index_select(0, items), positions)[ends - 1]
        decay = PROFILE_DECAY ** (lengths[rows] - 1 - positions)
        profiles = embedding_bag(
            items, model.items.vectors, ends - lengths, mode="sum", per_sample_weights=decay
        )
        own = ItemSets(model.tree, *histories.pairs(), distinct=False)
        return Query(states, model.dense_queries(states), normalize(profiles), own)

    def pair_signals(
        self, query: Query, rows: Tensor, items: Tensor, log_probs: Tensor
    ) -> dict[str, Tensor]:
        own = _own_signals(query.own.count_items(rows, items))
        return own | {
            "own_popular": own["own"] * self.item_signals["popular"].index_select(0, items),
            "ids": log_probs,
            "dense": pair_dots(query.dense, self.units, rows, items),
            "similar": pair_dots(query.profiles, self.model.items.vectors, rows, items),
        }

    def score(self, query: Query, rows: Tensor, items: Tensor, log_probs: Tensor) -> Tensor:
        """[pairs] final scores. They depend on neither the filters nor the other candidates."""
        signals = self.pair_signals(query, rows, items, log_probs)
        return self._weigh(signals) + self.priors.index_select(0, items)

    def promise(
        self, query: Query, depth: int, rows: Tensor, nodes: Tensor, log_probs: Tensor
    ) -> Tensor:
        """How good the items under these nodes are likely to be. It steers the beam."""
        level, weights = self.model.tree.levels[depth], self.policy.weights
        # The log-probability stands in for the dense score too, which only items have.
        promise = max(weights.ids + weights.dense, 0.1) * log_probs + self.node_priors[depth][nodes]
        if self.policy.exclude_seen:
            return promise
        own = query.own.count(rows, level.start[nodes], level.size[nodes])
        return promise + self._weigh(_own_signals(own)).relu()

    def _weigh(self, signals: dict[str, Tensor]) -> Tensor:
        terms = [getattr(self.policy.weights, name) * value for name, value in signals.items()]
        return sum(terms[1:], terms[0])


def _own_signals(counts: Tensor) -> dict[str, Tensor]:
    return {"own": (counts > 0).float(), "own_count": counts.clamp(min=1).log()}
