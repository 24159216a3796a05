"""A model on a snapshot: candidates' logits, and the scores that order them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from fairsid.data.counts.activity import Activity
from fairsid.data.dataset import Dataset
from fairsid.data.events import NEVER
from fairsid.data.histories import Queries
from fairsid.model.generator import Generator
from fairsid.model.network import GenerativeModel
from fairsid.ragged import Array
from fairsid.ranking.appeal import Appeal
from fairsid.ranking.compiled_ranker import CompiledRanker
from fairsid.ranking.features import feature_table
from fairsid.ranking.features.pairs import Pairs
from fairsid.ranking.policy import Policy
from fairsid.ranking.profiles import Profiles
from fairsid.ranking.ranker import Ranker
from fairsid.ranking.state import State, Vocabulary


@dataclass(frozen=True, eq=False)
class Scorer:
    state: State
    ranker: Ranker
    policy: Policy

    @classmethod
    def on(
        cls,
        dataset: Dataset,
        model: GenerativeModel,
        ranker: Ranker,
        policy: Policy,
        appeal: Appeal | None = None,
    ) -> Self:
        """As of the start of the dataset's validation."""
        activity = dataset.activity_before([NEVER, *dataset.facts.window_starts[:-1]][-1])
        return cls(
            State(Generator(model), activity, Vocabulary.of_dataset(dataset), appeal),
            ranker,
            policy,
        )

    @property
    def model(self) -> GenerativeModel:
        return self.state.generator.model

    def as_of(self, activity: Activity) -> Self:
        return replace(self, state=replace(self.state, activity=activity))

    def under(self, policy: Policy) -> Self:
        return replace(self, policy=policy)

    def profiles(self, queries: Queries) -> Profiles:
        return Profiles(self.state, queries, self.ranker.shape.horizon)

    def logits(self, pairs: Pairs) -> Array:
        """[pairs, outputs]."""
        table = feature_table(pairs, self.ranker.shape.features)
        return self.compiled.logits(table, (pairs.profiles.lengths > 0)[pairs.rows])

    @cached_property
    def compiled(self) -> CompiledRanker:
        return CompiledRanker.of(self.ranker)

    def scores(
        self,
        items: Array,
        logits: Array,
        has_history: Array,
        boosts: Array | float = 1,
        balanced: Array | bool = True,
    ) -> Array:
        """[pairs] what orders a list: the log of the ranker's probability, boosted and balanced."""
        fair, balance = has_history & balanced, self.policy.balance
        logit = logits[:, int(self.policy.reorder)] - self.penalty[items] * fair
        scores = np.log(boosts) - np.logaddexp(0, -logit)
        if balance is None:
            return scores
        offsets = self.offsets[items] * fair
        return scores + np.log1p(offsets / np.maximum(np.exp(scores), balance.knee))

    @cached_property
    def offsets(self) -> Array:
        """[items]. The groups are the snapshot's, so they follow each refresh."""
        balance = self.policy.balance
        assert balance is not None
        offsets = np.array(balance.offsets, "f")[self.state.groups(balance.groups)]
        if balance.column:
            values = self.state.vocabulary.numbered(balance.column, tuple(balance.by_value))
            offsets += np.array(list(balance.by_value.values()), "f")[values]
        return offsets

    @cached_property
    def penalty(self) -> Array:
        """[items]. It says nothing of what the user will do, so no probability includes it."""
        correction, activity = self.policy.correction, self.state.activity
        if not correction.strength:
            return np.zeros(len(activity.counts), "f")
        counts, recent = map(torch.tensor, (activity.counts, activity.recent_counts))
        penalty = correction.of_items(counts, recent)
        if correction.by_token:
            penalty += correction.of_paths(self.model).cpu()
        return penalty.numpy()
