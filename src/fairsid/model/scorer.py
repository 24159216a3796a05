"""An item's score for a request: a weighted sum of signals, less the frequency correction."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from fairsid.data.activity import Activity
from fairsid.data.events import Requests
from fairsid.model.frequency import Correction
from fairsid.model.item_sets import ItemSets
from fairsid.model.network import GenerativeModel
from fairsid.model.pairs import pair_dots
from fairsid.model.ranking_head import RankingHead
from fairsid.ragged import Array, Ragged

# In a user's profile, each item weighs this share of the one after it.
PROFILE_DECAY = 0.7
TOGETHER_REACH = 8  # The last items whose neighbours count.
HEAD_SIGNALS = ("dense", "similar", "together", "own")
ITEMS_PER_CHUNK, HISTORIES_PER_CHUNK = 2**15, 256


class Weights(BaseModel, frozen=True):
    ids: float = 0.5  # Log-probability of generating the item.
    dense: float = 0.5  # Cosine of the user's state and the item, over the temperature.
    similar: float = 0  # Cosine of the user's text profile and the item's vector.
    together: float = 0  # Log of how often others chose it beside the last items, plus one.
    own: float = 0  # 1 if the history holds the item.
    own_count: float = 0  # Log of how often it does.
    own_popular: float = 0  # `own` times `popular`, which says little about buying again.
    recent: float = 0  # Log of the item's recent events, plus one.
    popular: float = 0  # Log of its training events, plus one.
    new: float = 0  # 1 if it has no training event.

    def total(self, signals: dict[str, Tensor]) -> Tensor:
        terms = [getattr(self, name) * value for name, value in signals.items()]
        return sum(terms[1:], terms[0])


class Trial(BaseModel, frozen=True):
    """A strength of the correction, and what it did on validation requests."""

    strength: float
    ndcg: float
    dgu: float
    allowed: bool


class Policy(BaseModel, frozen=True):
    """How a trained model is decoded. All but the search's size is chosen on validation data."""

    beam_width: int
    exact_up_to: int
    exclude_seen: bool
    weights: Weights = Weights()
    correction: Correction = Correction()
    # For items with no event so far: a bonus, and how far their score leans on text alone.
    unseen_bonus: float = 0
    unseen_lean: float = 0
    trials: list[Trial] = []
    reorder: bool = False  # The ranking head orders the best `beam_width` candidates.

    def at(self, strength: float) -> Self:
        return self.model_copy(update={"correction": self.correction.at(strength)})


@dataclass(frozen=True)
class Query:
    """A batch of requests, each with a history."""

    states: Tensor  # [requests, width]
    dense: Tensor  # [requests, width]
    profiles: Tensor  # [requests, dimensions]
    own: ItemSets
    together: ItemSets

    def __len__(self) -> int:
        return len(self.states)


@dataclass(frozen=True)
class Encoded(Ragged):
    """Histories that the backbone has read, for a caller that ranks them more than once."""

    states: Tensor  # [requests, width]

    def __getitem__(self, rows: slice | Array) -> "Encoded":
        return Encoded(self.values, self.starts[rows], self.ends[rows], self.states[rows])


class Scorer:
    """A frozen model, with everything that does not depend on the request worked out once."""

    @torch.no_grad()
    def __init__(
        self,
        model: GenerativeModel,
        policy: Policy,
        activity: Activity,
        head: RankingHead | None = None,
    ) -> None:
        self.model, self.activity = model, activity
        self.units = torch.empty_like(model.item_embeddings)
        for items in torch.arange(len(self.units), device=model.device).split(ITEMS_PER_CHUNK):
            self.units[items] = model.item_table(items)
        self.norms = self.units.norm(dim=1, keepdim=True).clamp(min=1e-12)
        self.units /= self.norms
        self.token_units = normalize(model.head.outputs, dim=-1)
        self._by_row, small = (self.units, model.items.vectors), not model.is_large
        self._by_column = tuple(x.T.contiguous().T if small else x for x in self._by_row)
        self.topics = normalize(model.tree.levels[0].total(model.items.vectors))
        self._set_policy(policy, head)

    def tables(self, requests: int) -> tuple[Tensor, ...]:
        """`units` and the items' vectors. A few requests read them twice as fast by column."""
        return self._by_column if requests < 16 else self._by_row

    def as_of(self, activity: Activity) -> Self:
        """This scorer at another moment. Items that were unknown then score -inf."""
        other = copy(self)
        other._set_activity(activity)
        return other

    def under(self, policy: Policy, head: RankingHead | None = None) -> Self:
        """This model, decoded another way."""
        other = copy(self)
        other._set_policy(policy, head)
        return other

    @torch.no_grad()
    def _set_policy(self, policy: Policy, head: RankingHead | None) -> None:
        self.policy, self.head = policy, head
        self.exact = len(self.units) <= policy.exact_up_to
        if head:
            self._item_terms = head.item_terms(self.model.items.vectors)
        self._token_penalty = policy.correction.of_paths(self.model)
        self._set_activity(self.activity)

    def _set_activity(self, activity: Activity) -> None:
        for name in ("child_priors", "best_sellers"):
            vars(self).pop(name, None)
        self.activity, counts = activity, self.model.items.counts.float()
        recent = torch.tensor(activity.recent_counts, dtype=counts.dtype, device=counts.device)
        self.item_signals = {
            "recent": recent.log1p(),
            "popular": counts.log1p(),
            "new": (counts == 0).float(),
        }
        events, policy = torch.tensor(activity.counts, device=counts.device), self.policy
        # What is taken off a score for fairness, and says nothing of what the user will do.
        self.penalty = self._token_penalty + policy.correction.of_items(events, recent)
        self.unseen = events == 0
        self.unseen_items = self.unseen.nonzero()[:, 0]
        self.penalty -= policy.unseen_bonus * self.unseen
        absent = torch.zeros_like(counts)
        if activity.unknown is not None:
            absent[activity.unknown] = -torch.inf
        # Normalised, or every probability would rise whenever more items are in fashion.
        priors = (policy.weights.total(self.item_signals) + absent).log_softmax(0)
        self.priors = priors - self.penalty
        # With no history: recent best sellers, smoothed by training events.
        demand = recent + (counts + 1) / (counts.max() + 2)
        self.fallback = (demand.log() + absent).log_softmax(0)

    @cached_property
    def child_priors(self) -> list[Tensor]:
        """For each level, [parents, tokens] the log of the mean prior of a node's items."""
        shifted = (self.priors - self.priors.max()).exp().clamp(min=1e-30)
        levels = self.model.tree.levels
        return [(level.total(shifted) / level.size).log()[level.children] for level in levels]

    @cached_property
    def best_sellers(self) -> tuple[Array, Tensor]:
        """The items in the fallback's order, and [items] a score for that order with no ties."""
        order = self.fallback.argsort(descending=True, stable=True)
        return order.cpu().numpy(), -order.argsort().float().masked_fill(
            self.fallback.isinf(), torch.inf
        )

    def encode(self, requests: Requests) -> Requests:
        """requests: all with a history."""
        every = requests.histories
        chunks = (
            every[n : n + HISTORIES_PER_CHUNK] for n in range(0, len(every), HISTORIES_PER_CHUNK)
        )
        states = torch.cat([self._states(chunk) for chunk in chunks])
        return replace(requests, histories=Encoded(every.values, every.starts, every.ends, states))

    @torch.no_grad()
    def _states(self, histories: Ragged) -> Tensor:
        if isinstance(histories, Encoded):
            return histories.states
        window = histories.last(self.model.settings.history)
        rows, places = window.places()
        arrays = window.values[window.starts[rows] + places], window.lengths.cumsum() - 1
        items, lasts = (torch.from_numpy(array).to(self.model.device) for array in arrays)
        inputs = self.units.index_select(0, items).mul_(self.norms.index_select(0, items))
        return self.model.backbone(inputs, torch.from_numpy(places), lasts)

    @torch.no_grad()
    def query(self, histories: Ragged) -> Query:
        model, device = self.model, self.model.device
        window = histories.last(model.settings.history)
        rows, places = window.places()
        chosen, lengths = window.values[window.starts[rows] + places], window.lengths
        age = lengths[rows] - 1 - places
        decay = (PROFILE_DECAY**age).astype("float32")
        arrays = chosen, np.flatnonzero(places == 0), decay
        items, firsts, shares = (torch.from_numpy(array).to(device) for array in arrays)
        states = self._states(histories)
        profiles = embedding_bag(
            items, model.items.vectors, firsts, mode="sum", per_sample_weights=shares
        )
        latest = age < TOGETHER_REACH
        owners, neighbours, weights = self.activity.neighbours_of(chosen[latest])
        return Query(
            states,
            model.dense_queries(states),
            normalize(profiles),
            ItemSets(model.tree, *histories.pairs()),
            ItemSets(model.tree, rows[latest][owners], neighbours, weights * decay[latest][owners]),
        )

    def signals(self, query: Query, rows: Tensor, items: Tensor) -> dict[str, Tensor]:
        """[pairs] each signal but `ids` and those of the item alone. Rows must be sorted."""
        return self.own_signals(items, query.own.item_totals(rows, items)) | {
            "dense": pair_dots(query.dense, self.units, rows, items),
            "similar": pair_dots(query.profiles, self.model.items.vectors, rows, items),
            "together": query.together.item_totals(rows, items).log1p(),
        }

    def features(self, query: Query | None, rows: Tensor, items: Tensor, scores: Tensor) -> Tensor:
        """[pairs, features] the ranking head's inputs. With no history there is no query."""
        zeros = torch.zeros_like(scores)
        signals = self.signals(query, rows, items) if query else {}
        columns = [scores, zeros, zeros] if query else [zeros, scores, zeros + 1]
        columns += [signals.get(name, zeros) for name in HEAD_SIGNALS]
        return torch.stack(columns + [values[items] for values in self.item_signals.values()], 1)

    def relevance(self, features: Tensor, items: Tensor) -> Tensor:
        """[pairs, outcomes] the ranking head's logits."""
        assert self.head is not None
        return self._item_terms[items].addmm_(features, self.head.features)

    def lean(self, dense: Tensor, similar: Tensor) -> Tensor:
        """What an unseen item's score gains. It has no embedding of its own, so text says more."""
        weights, lean = self.policy.weights, self.policy.unseen_lean
        return torch.add(
            similar * (2 * lean * weights.similar), dense, alpha=-lean * weights.dense / 2
        )

    def own_signals(self, items: Tensor, counts: Tensor) -> dict[str, Tensor]:
        """counts: how often the history holds each item."""
        own, popular = (counts > 0).float(), self.item_signals["popular"].index_select(0, items)
        return {"own": own, "own_count": counts.clamp(min=1).log(), "own_popular": own * popular}
