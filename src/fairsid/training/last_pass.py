"""One short pass over the held-out events, so that the served weights know the newest of them."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from fairsid.audit.metrics import K
from fairsid.calibration.calibrator import Calibrator
from fairsid.data.dataset import Dataset
from fairsid.data.events import Events, Part
from fairsid.model.frequency import Correction
from fairsid.model.ranking import rank
from fairsid.model.scorer import Scorer
from fairsid.ragged import Array, Ragged
from fairsid.serving.bundle import Bundle
from fairsid.serving.snapshot import Snapshot
from fairsid.training.loop import TrainSettings, fit

MATCHED_USERS, MAX_SHIFT = 1000, 5

logger = logging.getLogger(__name__)


def with_last_pass(
    bundle: Bundle,
    snapshot: Snapshot,
    dataset: Dataset,
    settings: TrainSettings,
    learnt: Correction,
) -> Bundle:
    """The bundle keeps its audited weights too. snapshot: of this dataset.

    The pass makes the model surer than it should be, and leaves no event to fit probabilities on.
    So its logits are shifted until recent users' next lists expect what the audited weights' do.
    """
    logger.info("A last pass, over the held-out events:")
    recent = np.unique(dataset.events.user[dataset.events.part == Part.TEST])[:MATCHED_USERS]
    histories = dataset.events.histories(recent)
    scorer = bundle.scorer_for(snapshot)
    expected = _chances(scorer, bundle.calibrator, histories)(np.zeros(1))
    audited, head = scorer.model, scorer.head
    del scorer
    counts = torch.tensor(dataset.events.item_counts(len(dataset.items)), device=audited.device)
    items, chosen = replace(audited.items, counts=counts), counts.nonzero()[:, 0]
    place = torch.full_like(counts, -1).index_copy_(0, chosen, torch.arange(len(chosen)).to(chosen))
    model = audited.for_items(items.with_rows(chosen, items.first(0)), chosen).with_own_backbone()
    del audited
    if model.settings.backbone:
        model.backbone.network.requires_grad_(False)
    events = _held_out_in_context(dataset.events, model.settings.history)
    events = replace(events, item=place.cpu().numpy()[events.item])
    model = fit(model, events, settings, None, correction=learnt).for_items(items, place)
    served = replace(bundle, item_ids=snapshot.item_ids, model=model, head=head)
    chances = _chances(served.scorer_for(snapshot), bundle.calibrator, histories)
    shift = _shift_to_match(expected, chances)
    return replace(
        served,
        calibrator=bundle.calibrator.shifted(shift),
        facts=bundle.facts.model_copy(update={"last_pass_shift": shift.tolist()}),
        audited=bundle.model.stored(),
    )


def _chances(scorer: Scorer, calibrator: Calibrator, histories: Ragged) -> Callable[[Array], Array]:
    """From a shift of the logits to the mean probability in these users' lists, by outcome."""
    items, _, logits = rank(scorer, histories, K)
    rows, _ = found = np.nonzero(items >= 0)
    lengths, counts = histories.lengths[rows], scorer.popularity(items[found])
    return lambda shift: calibrator.in_situation(logits[found] + shift, lengths, counts, ()).mean(0)


def _shift_to_match(expected: Array, chances: Callable[[Array], Array]) -> Array:
    low, high = np.full_like(expected, -MAX_SHIFT), np.full_like(expected, MAX_SHIFT)
    for _ in range(16):
        middle = (low + high) / 2
        above = chances(middle) > expected
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return (low + high) / 2


def _held_out_in_context(events: Events, span: int) -> Events:
    """Each held-out event, and those that the model reads before it."""
    first = np.full(events.user[-1] + 1, np.iinfo(np.int64).max)
    held_out = np.flatnonzero(events.part != Part.TRAIN)
    np.minimum.at(first, events.user[held_out], held_out)
    return events[np.arange(len(events)) >= first[events.user] - span]
