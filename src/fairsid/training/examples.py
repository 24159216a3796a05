"""What the ranker learns from: a window's candidates, with their features as service has them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any, Self

import numpy as np
import torch

from fairsid.audit.metrics import K
from fairsid.data.dataset import Dataset
from fairsid.data.events import Requests
from fairsid.data.histories import NO_TIME, NO_TYPE, Queries
from fairsid.model.frequency import Correction
from fairsid.model.generator import Generator
from fairsid.ragged import Array, Ragged
from fairsid.ranking.features import features_of
from fairsid.ranking.keyed import find, keys_of
from fairsid.ranking.lists import batches, retrieve_candidates
from fairsid.ranking.policy import Policy
from fairsid.ranking.profiles import MAX_HISTORY, Profiles
from fairsid.ranking.restrictions import ItemMask, Restrictions
from fairsid.ranking.state import State, Vocabulary
from fairsid.ranking.threads import in_threads

# Each request draws a number from 0 to 1. In these ranges, it is asked without that part.
NO_TIMES, NO_TYPES, NO_QUANTITIES, NO_ATTRIBUTES = (0, 0.12), (0.02, 0.16), (0, 0.5), (0, 0.4)
NEWCOMER_SHARE = 0.12
MISSES_PER_EXAMPLE = 6
# What a target that passes for new counts. A new item that is never shown is never chosen either,
# so likelihood alone shows too few.
NEW_TARGET_WEIGHT = 2.3


@dataclass(frozen=True)
class Examples:
    """Requests' candidates, request by request."""

    names: list[str]
    features: Array  # [pairs, features] float16
    labels: Array  # [pairs] what each counts as a target, 0 if it is none.
    sizes: Array  # [requests] candidates.
    gains: Array  # [requests] what each target weighs.
    has_history: Array  # [requests]
    snapshots: Array  # [requests] the time of each one's.
    horizon: float  # The oldest snapshot, in seconds.

    def __len__(self) -> int:
        return len(self.sizes)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        columns = ("features", "labels", "sizes", "gains", "has_history", "snapshots")
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in columns
        }
        return replace(parts[0], horizon=max(part.horizon for part in parts), **arrays)


@dataclass(frozen=True)
class Sampler:
    dataset: Dataset
    policy: Policy
    groups: tuple[str, ...]
    learnt: Correction
    new_item_share: float
    random: np.random.Generator

    def examples(
        self, generator: Generator, requests: Requests, limit: int, listed: Array
    ) -> Iterator[Examples]:
        """listed: [items] those that could have been shown in this window."""
        vocabulary = Vocabulary.of_dataset(self.dataset)
        for rows, activity in self.dataset.periods(requests.time):
            share = -(-limit * len(rows) // len(requests))
            # In a call of its own, so that one period's tables are freed before the next one's.
            yield from self._of_period(
                State(generator, activity, vocabulary), requests[rows], share, listed
            )

    def _of_period(
        self, state: State, requests: Requests, limit: int, listed: Array
    ) -> Iterator[Examples]:
        (chosen, weights), activity = self._sample(requests, limit), state.activity
        assert activity.unknown is not None
        then, mask = self._with_new_items(state, chosen, ItemMask(listed & ~activity.unknown))
        of_batch = partial(self._of_batch, then, mask, then.activity.counts < activity.counts)
        queries = self._as_callers_ask(self.dataset.queries(chosen))
        jobs = (
            partial(of_batch, queries[its], chosen.targets[its], weights[its])
            for its in batches(self.random.permutation(len(chosen)))
        )
        return in_threads(call, jobs, state.generator.model.is_compact)

    def _sample(self, requests: Requests, limit: int) -> tuple[Requests, Array]:
        """A user's first request after a snapshot counts most, so that busy users do not rule."""
        newcomers = requests.histories.lengths == 0
        keys = requests.user * 2 + ~newcomers
        visit = np.arange(len(requests)) - keys.searchsorted(keys)
        order = np.argsort(visit + self.random.random(len(requests)))
        # Returning users, without their history, make up for a lack of newcomers.
        cold = order[np.argsort(~newcomers[order], kind="stable")]
        cold = cold[: int(NEWCOMER_SHARE * min(limit, len(requests))) + 1]
        warm = order[~newcomers[order]][: limit - len(cold) + 1]
        chosen = requests[np.append(warm, cold)]
        starts = np.append(chosen.histories.starts[: len(warm)], chosen.histories.ends[len(warm) :])
        histories = replace(chosen.histories, starts=starts)
        return replace(chosen, histories=histories), (1 + visit[np.append(warm, cold)]) ** -0.5

    def _with_new_items(
        self, state: State, requests: Requests, mask: ItemMask
    ) -> tuple[State, ItemMask]:
        """Where few targets are new, some items pass for new, or none would ever be shown.

        They take the place of as many that have no event, so a large dead stock still thins them.
        """
        unsold = state.activity.counts == 0
        lacking = self.new_item_share - unsold[requests.targets.pairs()[1]].mean()
        if lacking <= 0 or not self.dataset.listed.any():
            return state, mask
        hidden = ~unsold & (self.random.random(len(unsold)) < lacking)
        if (hidden | (state.generator.counts == 0)).all():
            return state, mask
        holds = mask.allowed.copy()
        if not self.dataset.facts.window_starts:
            holds[self.random.permutation(np.flatnonzero(unsold & holds))[: hidden.sum()]] = False
        generator = Generator(state.generator.model, hidden)
        activity = state.activity.without(hidden)
        return replace(state, generator=generator, activity=activity), ItemMask(holds)

    def _as_callers_ask(self, queries: Queries) -> Queries:
        """Only stored histories have quantities, and a request may give no times or types."""
        draws = self.random.random(len(queries))
        histories = queries.histories.last(MAX_HISTORY).compact()

        def within(bounds: tuple[float, float]) -> Array:
            return (bounds[0] <= draws) & (draws < bounds[1])

        histories.times[within(NO_TIMES).repeat(histories.lengths)] = NO_TIME
        histories.types[within(NO_TYPES).repeat(histories.lengths)] = NO_TYPE
        histories.quantities[within(NO_QUANTITIES).repeat(histories.lengths)] = np.nan
        known = ~within(NO_ATTRIBUTES)
        return Queries(histories, queries.now, np.where(known[:, None], queries.segments, -1))

    @torch.no_grad()
    def _of_batch(
        self,
        state: State,
        mask: ItemMask,
        passing: Array,
        queries: Queries,
        targets: Ragged,
        weights: Array,
    ) -> Examples:
        profiles = Profiles(state, queries)
        # With the user's own items, since any request may ask for them.
        anything = Restrictions.of_seen(queries.histories, False, mask)
        pairs = retrieve_candidates(profiles, anything, self.policy, K)
        columns = features_of(pairs, self.groups)
        if self.learnt.strength and "generator" in self.groups:
            # The ranker must not see the generator's correction, or it would learn to undo it.
            model = state.generator.model
            by_item = self.learnt.of_items(model.items.counts, model.items.counts).cpu().numpy()
            for name in ("generator.dense", "generator.log_prob"):
                columns[name] += by_item[pairs.items]
            columns["generator.prefix"] += self.learnt.of_paths(model).cpu().numpy()[pairs.items]
        labels = (find(keys_of(*targets.pairs()), pairs.keys) >= 0).astype("f")
        labels[passing[pairs.items]] *= NEW_TARGET_WEIGHT
        # A request whose targets no source found teaches little, so a few stand in for all.
        found = np.bincount(pairs.rows, labels, len(queries)) > 0
        kept = found | (np.arange(len(queries)) % MISSES_PER_EXAMPLE == 0)
        weights = weights * np.where(found, 1, MISSES_PER_EXAMPLE)
        ideal = (1 / np.log2(np.arange(K) + 2)).cumsum()[targets.lengths.clip(max=K) - 1]
        table = torch.from_numpy(np.array(list(columns.values()), "f"))
        return Examples(
            list(columns),
            table.half().T.contiguous().numpy()[kept[pairs.rows]],
            labels[kept[pairs.rows]],
            np.bincount(pairs.rows, minlength=len(queries))[kept],
            (weights / ideal).astype("f")[kept],
            profiles.lengths[kept] > 0,
            np.full(kept.sum(), state.activity.newest_time),
            float(np.nan_to_num(profiles.snapshot_age).max()),
        )
