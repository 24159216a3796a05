"""Held-out scores beside what came of them, to fit probabilities on or to check them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairsid.calibration.calibrator import Scored
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part
from fairsid.model.ranking import score_items
from fairsid.model.replay import replay
from fairsid.model.scorer import Scorer
from fairsid.ragged import Array, Ragged

MAX_REQUESTS = 12_000


def held_out_examples(
    scorer: Scorer, dataset: Dataset, part: Part, depth: int
) -> tuple[Scored, Array]:
    """This part's impressions if there are any, else its lists, `depth` long, and their hits."""
    if dataset.impressions is None:
        batches = _from_lists(scorer, dataset, part, depth)
    else:
        batches = _from_impressions(scorer, dataset, part)
    scores, lengths, items, positions, outcomes = map(np.concatenate, zip(*batches, strict=True))
    return Scored(scores, lengths, dataset.item_counts()[items], positions), outcomes


def _from_lists(
    scorer: Scorer, dataset: Dataset, part: Part, depth: int
) -> Iterator[tuple[Array, ...]]:
    requests = dataset.events.requests(part)
    cold = requests[requests.histories.lengths == 0]
    warm = requests.with_history().sample(MAX_REQUESTS)
    # Where no newcomer is held out, users stripped of their history stand in for them.
    cold = (cold if len(cold) else warm.without_history()).sample(MAX_REQUESTS // 4)
    for group in (warm, cold):
        items, scores = replay(scorer, dataset, group, depth)
        lengths = np.broadcast_to(group.histories.lengths[:, None], items.shape)
        columns = scores, lengths, items, np.ones_like(items), group.targets.holds(items)
        yield tuple(column[items >= 0] for column in columns)


def _from_impressions(scorer: Scorer, dataset: Dataset, part: Part) -> Iterator[tuple[Array, ...]]:
    assert dataset.impressions is not None
    chosen = dataset.impressions["part"].to_numpy() == part
    user, time, item, position, outcome = (
        dataset.impressions[name].to_numpy()[chosen]
        for name in ("user", "time", "item", "position", "outcome")
    )
    moments, moment = np.unique(np.stack([user, time]), axis=1, return_inverse=True)
    (owner, items), pair = np.unique(np.stack([moment, item]), axis=1, return_inverse=True)
    candidates = Ragged.from_lengths(items, np.bincount(owner))
    histories = dataset.events.histories_before(*moments)
    slots = Ragged.from_lengths(np.arange(len(items)), candidates.lengths)

    scores = np.full(len(items), np.nan, np.float32)
    sampled = np.arange(0, len(histories), -(-len(histories) // MAX_REQUESTS))
    for period, activity in dataset.periods(moments[1, sampled]):
        rows = sampled[period]
        found = score_items(
            scorer.as_of(replace(activity, unknown=None)), histories[rows], candidates[rows]
        )
        scores[slots[rows].pairs()[1]] = found
    columns = scores[pair], histories.lengths[moment], item, position, outcome
    yield tuple(column[~np.isnan(scores[pair])] for column in columns)
