"""An item's score for a request: a weighted sum of signals, less the frequency correction."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from fairsid.data.activity import Activity
from fairsid.data.events import Requests
from fairsid.hardware import batch_scale, upload
from fairsid.model.item_sets import ItemSets
from fairsid.model.network import GenerativeModel
from fairsid.model.new_items import borrow_for_new_items
from fairsid.model.pairs import pair_dots
from fairsid.model.policy import Policy
from fairsid.model.ranking_head import RankingHead
from fairsid.ragged import Array, Ragged

# In a user's profile, each item weighs this share of the one after it.
PROFILE_DECAY = 0.7
TOGETHER_REACH = 8  # The last items whose neighbours count.
TASTES = ("popular", "new")
HEAD_SIGNALS = ("dense", "similar", "together", "own")
ITEMS_PER_CHUNK, HISTORIES_PER_CHUNK = 2**15, 256


@dataclass(frozen=True)
class Query:
    """A batch of requests, each with a history."""

    states: Tensor  # [requests, width]
    dense: Tensor  # [requests, width]
    profiles: Tensor  # [requests, dimensions]
    tastes: Tensor  # [requests, TASTES]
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
        borrow_for_new_items(model, self.units, policy.lenders)
        self.lengths = self.units.norm(dim=1).clamp(min=1e-12)  # Below 1 where borrowed.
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
        # Centred on what is in demand, so that a typical user's taste changes no score.
        traits = torch.stack([self.item_signals[name] for name in TASTES], 1)
        self.traits = traits - self.fallback.exp() @ traits
        damped = (activity.counts + 1) ** -float(policy.together_damping)
        self._damping = (policy.together_scale * damped).astype("f")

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

    def popularity(self, items: Array) -> Array:
        """Their events, as the calibrator counts them."""
        if self.policy.calibrated_on_events_so_far:
            return self.activity.counts[items]
        return self.model.items.counts[torch.from_numpy(items)].cpu().numpy()

    def encode(self, requests: Requests) -> Requests:
        """requests: all with a history."""
        every, size = requests.histories, HISTORIES_PER_CHUNK * batch_scale(self.model.device)
        chunks = (every[start : start + size] for start in range(0, len(every), size))
        states = torch.cat([self._states(*self._window(chunk)[1:]) for chunk in chunks])
        return replace(requests, histories=Encoded(every.values, every.starts, every.ends, states))

    def _window(self, histories: Ragged) -> tuple[Array, Array, Array, Array]:
        """What the model reads: each event's request, place and item, and [requests] lengths."""
        window = histories.last(self.model.settings.history)
        rows, places = window.places()
        return rows, places, window.values[window.starts[rows] + places], window.lengths

    @torch.no_grad()
    def _states(self, places: Array, chosen: Array, lengths: Array) -> Tensor:
        arrays = chosen, lengths.cumsum() - 1
        items, lasts = (upload(torch.from_numpy(array), self.model.device) for array in arrays)
        inputs = self.units.index_select(0, items).mul_(self.norms.index_select(0, items))
        return self.model.backbone(inputs, torch.from_numpy(places), lasts)

    @torch.no_grad()
    def query(self, histories: Ragged) -> Query:
        model, device = self.model, self.model.device
        rows, places, chosen, lengths = window = self._window(histories)
        age = lengths[rows] - 1 - places
        decay = (PROFILE_DECAY**age).astype("f")
        shares = (decay / np.bincount(rows, decay)[rows]).astype("f")
        arrays = chosen, np.flatnonzero(places == 0), shares
        items, firsts, weights = (upload(torch.from_numpy(array), device) for array in arrays)
        profiles, tastes = (
            embedding_bag(items, table, firsts, mode="sum", per_sample_weights=weights)
            for table in (model.items.vectors, self.traits)
        )
        states = histories.states if isinstance(histories, Encoded) else self._states(*window[1:])
        latest = age < TOGETHER_REACH
        owners, neighbours, counts = self.activity.neighbours_of(chosen[latest])
        counts = counts * decay[latest][owners] * self._damping[neighbours]
        return Query(
            states,
            model.dense_queries(states),
            normalize(profiles),
            tastes,
            ItemSets(model.tree, *histories.pairs()),
            ItemSets(model.tree, rows[latest][owners], neighbours, counts),
        )

    def signals(self, query: Query, rows: Tensor, items: Tensor) -> dict[str, Tensor]:
        """[pairs] each signal but `ids` and those of the item alone. Rows must be sorted."""
        tastes = query.tastes.index_select(0, rows) * self.traits.index_select(0, items)
        return self.own_signals(items, query.own.item_totals(rows, items)) | {
            **{f"{name}_taste": column for name, column in zip(TASTES, tastes.T, strict=True)},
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
        """What an unseen item's score gains."""
        policy, weights = self.policy, self.policy.weights
        by_text = similar * (policy.unseen_similar * weights.similar)
        return by_text.add_(dense, alpha=policy.unseen_dense * weights.dense)

    def own_signals(self, items: Tensor, counts: Tensor) -> dict[str, Tensor]:
        """counts: how often the history holds each item."""
        own, popular = (counts > 0).float(), self.item_signals["popular"].index_select(0, items)
        return {"own": own, "own_count": counts.clamp(min=1).log(), "own_popular": own * popular}
