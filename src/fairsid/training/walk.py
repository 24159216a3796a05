"""Walk forward: score a window with what was known at its start, then learn from it.

The audit scores the test window like every other, and one more step gives the served model.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from pydantic import Field, field_validator

from fairsid.data.dataset import Dataset
from fairsid.data.events import ALWAYS, NEVER, Events, Part, Requests
from fairsid.model.frequency import Correction
from fairsid.model.generator import Generator
from fairsid.model.network import GenerativeModel
from fairsid.ragged import Array
from fairsid.ranking.features import DEFAULT_GROUPS
from fairsid.ranking.policy import Policy
from fairsid.ranking.ranker import Ranker
from fairsid.ranking.sources import DEPTHS, FILLERS
from fairsid.settings import Settings
from fairsid.training.examples import Examples, Sampler
from fairsid.training.generator.loop import TrainSettings, fit
from fairsid.training.generator.regularizer import carried_on
from fairsid.training.generator.two_stages import TrainedPart
from fairsid.training.ranker import fit_ranker, to_go_on_from

HELD_OUT_REQUESTS = 4000
PARTS = (
    *(f"source.{name}" for name in DEPTHS if name not in FILLERS),
    *(f"features.{name}" for name in DEFAULT_GROUPS),
)


class RankSettings(Settings):
    requests: int = Field(
        24_000, ge=100, description="Most requests that the ranker learns from, over all windows."
    )
    max_steps: int = Field(4000, ge=1, description="Most training steps of each of its networks.")
    new_item_share: float = Field(
        0.05,
        ge=0,
        le=0.5,
        description="Where fewer targets than this are new items, the ranker learns from some "
        "that pass for new.",
    )
    without: list[str] = Field(
        [], description="What to leave out, such as source.text or features.price."
    )

    @field_validator("without")
    @classmethod
    def _known_parts(cls, names: list[str]) -> list[str]:
        if not set(names) <= set(PARTS):
            raise ValueError(f"Choose from {', '.join(PARTS)}")
        if set(PARTS[-len(DEFAULT_GROUPS) :]) <= set(names):
            raise ValueError("Keep at least one group of features")
        return names

    @property
    def sources(self) -> dict[str, int]:
        return {name: n for name, n in DEPTHS.items() if f"source.{name}" not in self.without}

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(name for name in DEFAULT_GROUPS if f"features.{name}" not in self.without)


@dataclass(frozen=True)
class Walk:
    dataset: Dataset  # It ends with its validation window.
    settings: RankSettings
    training: TrainSettings  # For the generator's pass over a window.
    learnt: Correction
    tree_weight: float = 0

    def from_the_start(
        self,
        model: GenerativeModel,
        policy: Policy,
        last: Sequence[Callable[[], GenerativeModel]] = (),
    ) -> tuple[GenerativeModel, Ranker]:
        """The generator as of validation's start, and the ranker. model: of the first events.

        last: each loads the generator after one of the last windows, as an earlier walk left it.
        """
        starts, events, parts = self.dataset.facts.window_starts[:-1], self.dataset.events, []
        # Validation is twice as long as the others, but half of its users are held out.
        limit = self.settings.requests // max(1, len(starts) - 1)
        after = dict(zip(reversed(starts), reversed(last), strict=False))
        for start, end in pairwise(starts):
            # The first window has said when training stops.
            if start != starts[0] and not policy.by_id:
                requests = events.requests(Part.TRAIN, start).within(start, end)
                parts += self._examples(model, policy, requests, limit, end)
            known, new = events.time < end, events.time >= start
            model = after[end]() if end in after else self.through(model, known, new)
        return model, self._fit(model, policy, parts, limit, None, ALWAYS)

    def go_on(self, model: GenerativeModel, policy: Policy, earlier: Ranker, since: int) -> Ranker:
        """From an earlier ranker, on validation requests. model: as of validation's start."""
        return self._fit(model, policy, [], self.settings.requests, earlier, since)

    def through_validation(self, model: GenerativeModel) -> GenerativeModel:
        part = self.dataset.events.part
        return self.through(model, part != Part.TEST, part != Part.TRAIN)

    def through(self, model: GenerativeModel, known: Array, new: Array) -> GenerativeModel:
        """One pass over the new events. known, new: [events] bool."""
        events = self.dataset.events[known]
        counts = torch.tensor(events.item_counts(len(model.items)), device=model.device)
        part = TrainedPart(replace(model.items, counts=counts))
        events = part.events(_in_context(events, new[known], model.settings.history))
        model = model.for_items(part.items, part.chosen).with_own_backbone()
        if model.settings.backbone:
            model.backbone.network.requires_grad_(False)
        if (np.diff(events.user) == 0).any():
            penalty = carried_on(model, self.tree_weight)
            model = fit(model, events, self.training, None, penalty, self.learnt)
        return part.whole(model)

    def _fit(
        self,
        model: GenerativeModel,
        policy: Policy,
        parts: list[Examples],
        limit: int,
        earlier: Ranker | None,
        since: int,
    ) -> Ranker:
        if policy.by_id:
            return Ranker.by_id(model.device)
        events = self.dataset.events
        parts += self._examples(model, policy, events.requests(Part.TUNE, since), limit)
        if earlier and not parts:
            return to_go_on_from(earlier)
        training = Examples.joined(parts)
        parts.clear()
        held_out = self._examples(model, policy, events.requests(Part.FIT), HELD_OUT_REQUESTS)
        return fit_ranker(
            training, Examples.joined(held_out), earlier, self.settings.max_steps, model.device
        )

    def _examples(
        self,
        model: GenerativeModel,
        policy: Policy,
        requests: Requests,
        limit: int,
        end: int = NEVER,
    ) -> list[Examples]:
        """An item whose first event follows the window is taken not to have been listed in it."""
        dataset, first = self.dataset, self.dataset.events.first_times(len(model.items))
        random = np.random.default_rng(int(torch.randint(2**31, ())))
        how = self.settings.groups, self.learnt, self.settings.new_item_share, random
        listed = (first < end) | (first == NEVER)
        return list(
            Sampler(dataset, policy, *how).examples(Generator(model), requests, limit, listed)
        )


def _in_context(events: Events, new: Array, span: int) -> Events:
    """Each new event, and those that the model reads before it."""
    first = np.full(events.user[-1] + 1, NEVER)
    np.minimum.at(first, events.user[new], np.flatnonzero(new))
    return events[np.arange(len(events)) >= first[events.user] - span]
