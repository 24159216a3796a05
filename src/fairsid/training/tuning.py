"""The validation requests that choose epochs, weights and the debiasing strength."""

import logging
from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import Field

from fairsid.audit.metrics import K, ndcg
from fairsid.data.dataset import Dataset
from fairsid.data.events import Events, Part, Requests
from fairsid.model.frequency import Correction
from fairsid.model.network import GenerativeModel
from fairsid.model.policy import Policy
from fairsid.model.ranking_head import RankingHead
from fairsid.model.replay import replay
from fairsid.model.scorer import Scorer
from fairsid.ragged import Array
from fairsid.settings import Settings
from fairsid.tokenizer.tokenizer import CodedItems

MAX_REQUESTS = 12_000
# The choice of epoch rests on more hits with a longer list. It is also the beam's width then.
STOPPING_DEPTH = 30
MIN_REPEAT_SHARE = 0.02

logger = logging.getLogger(__name__)


class RecommendSettings(Settings):
    exclude_seen: bool | Literal["auto"] = Field(
        "auto", description="Leave out what the user already chose. auto: unless users repeat."
    )
    exact_up_to: int = Field(
        30_000, ge=0, description="Up to this many items, all are scored, which beats a beam."
    )
    beam_width: int = Field(
        96, ge=1, le=1024, description="Prefixes kept at the last generated level."
    )


class Tuning:
    def __init__(
        self, dataset: Dataset, settings: RecommendSettings, chosen: bool | None = None
    ) -> None:
        """chosen: what `exclude_seen=auto` gave before, which is kept."""
        self.dataset = dataset
        self.requests = dataset.requests(Part.TUNE).sample(MAX_REQUESTS)
        exclude_seen = settings.exclude_seen
        if exclude_seen == "auto" and chosen is not None:
            exclude_seen = chosen
        elif exclude_seen == "auto":
            repeats = repeat_share(dataset.events)
            exclude_seen = repeats < MIN_REPEAT_SHARE
            logger.info(
                "%.1f%% of validation targets are repeats, so seen items are %s.",
                100 * repeats,
                "excluded" if exclude_seen else "included",
            )
        self.plain_policy = Policy(**settings.model_dump() | {"exclude_seen": exclude_seen})
        self._latest: tuple[Scorer, Requests] | None = None

    def prepared(self, model: GenerativeModel) -> tuple[Scorer, Requests]:
        """What no policy changes, made once for each model. It has the whole catalogue."""
        if self._latest is None or self._latest[0].model is not model:
            self._latest = None
            scorer = Scorer(model, self.plain_policy, self.dataset.activity_after_training)
            self._latest = scorer, scorer.encode(self.requests)
        return self._latest

    def scorer(
        self, model: GenerativeModel, policy: Policy, head: RankingHead | None = None
    ) -> Scorer:
        return self.prepared(model)[0].under(policy, head)

    def lists(
        self, model: GenerativeModel, policy: Policy, k: int = K, head: RankingHead | None = None
    ) -> Array:
        scorer, requests = self.prepared(model)
        return replay(scorer.under(policy, head), self.dataset, requests, k).items

    def judge(
        self, items: CodedItems, learnt: Correction | None = None
    ) -> Callable[[GenerativeModel], float]:
        """`quality` for a model in training.

        A correction that it learns is put back, or the first epoch to learn it would look worse.
        """
        undone = learnt and learnt.at(-learnt.strength)
        return lambda model: self.quality(model.for_items(items), undone)

    def quality(self, model: GenerativeModel, correction: Correction | None = None) -> float:
        changes = {"beam_width": STOPPING_DEPTH, "correction": correction or Correction()}
        narrow = self.plain_policy.model_copy(update=changes)
        lists = self.lists(model, narrow, STOPPING_DEPTH)
        return float(ndcg(lists, self.requests.targets).mean())


def repeat_share(events: Events) -> float:
    """The share of the tuning targets that the user had chosen before."""
    repeated = np.ones(len(events), bool)
    repeated[
        np.unique(events.user * (events.item.max() + 1) + events.item, return_index=True)[1]
    ] = False
    has_history = events.basket > events.basket[events.user.searchsorted(events.user)]
    return float(repeated[has_history & (events.part == Part.TUNE)].mean())
