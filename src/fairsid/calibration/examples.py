"""Items that were shown or recommended, beside what came of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fairsid.calibration.contexts import HISTORY, POPULARITY, POSITION
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part
from fairsid.model.ranking import candidate_features
from fairsid.model.replay import replay
from fairsid.model.scorer import Scorer
from fairsid.ragged import Array, Ragged

NEXT_BASKET = "next_basket"  # The outcome when there are no impressions.
MAX_REQUESTS = 12_000


@dataclass(frozen=True)
class Examples:
    """Columns of equal length."""

    user: Array
    time: Array
    item: Array
    contexts: dict[str, Array]
    labels: dict[str, Array]


def held_out_logits(
    scorer: Scorer, dataset: Dataset, part: Part, depth: int
) -> tuple[Examples, Array]:
    """This part's impressions if there are any, else its lists, `depth` long.

    Returns them and their logits [rows, outcomes]. FIT stands for all validation impressions.
    """
    if dataset.impressions is None:
        parts = zip(*_listed(scorer, dataset, part, depth), strict=True)
        user, time, item, lengths, hits, logits = map(np.concatenate, parts)
        contexts = {HISTORY: lengths, POPULARITY: dataset.events_so_far(item, time)}
        return Examples(user, time, item, contexts, {NEXT_BASKET: hits}), logits
    # A few users' clicks are very alike, and a dozen weights cannot overfit the tuning half.
    examples = shown(dataset, *((Part.TUNE, part) if part == Part.FIT else (part,)))
    features, items = shown_features(scorer, dataset, examples), torch.tensor(examples.item)
    return examples, scorer.relevance(features, items.to(features.device)).cpu().numpy()


def shown(dataset: Dataset, *parts: Part, limit: int = MAX_REQUESTS) -> Examples:
    """These parts' impressions: whole lists, evenly spread, and at most `limit` of them."""
    assert dataset.impressions is not None
    table = dataset.impressions.filter(np.isin(dataset.impressions["part"].to_numpy(), parts))
    moments, moment = _moments(table["user"].to_numpy(), table["time"].to_numpy())
    kept = moment % max(1, -(-moments.shape[1] // limit)) == 0
    columns = {name: table[name].to_numpy()[kept] for name in table.column_names}
    contexts = {
        POSITION: columns["position"],
        **{name: columns[f"context:{name}"] for name in dataset.facts.contexts},
        HISTORY: dataset.events.histories_before(*moments).lengths[moment[kept]],
        POPULARITY: dataset.events_so_far(columns["item"], columns["time"]),
    }
    labels = {name: columns[f"outcome:{name}"] for name in dataset.facts.outcomes}
    return Examples(columns["user"], columns["time"], columns["item"], contexts, labels)


def shown_features(scorer: Scorer, dataset: Dataset, examples: Examples) -> Tensor:
    """[rows, features], each from the user's history as it stood before that list."""
    moments, moment = _moments(examples.user, examples.time)
    (owner, items), pair = np.unique(np.stack([moment, examples.item]), axis=1, return_inverse=True)
    candidates = Ragged.from_lengths(items, np.bincount(owner))
    slots = Ragged.from_lengths(np.arange(len(items)), candidates.lengths)
    histories = dataset.events.histories_before(*moments)
    pieces, places = [], []
    for rows, activity in dataset.periods(moments[1]):
        # Whatever was shown was known.
        then = scorer.as_of(replace(activity, unknown=None))
        pieces.append(candidate_features(then, histories[rows], candidates[rows]))
        places.append(slots[rows].pairs()[1])
    return torch.cat(pieces)[np.concatenate(places).argsort()[pair]]


def _moments(user: Array, time: Array) -> tuple[Array, Array]:
    """The distinct pairs [2, moments], and which of them each row is."""
    times, rank = np.unique(time, return_inverse=True)
    keys, moment = np.unique(user * len(times) + rank, return_inverse=True)
    return np.stack([keys // max(1, len(times)), times[keys % max(1, len(times))]]), moment


def _listed(scorer: Scorer, dataset: Dataset, part: Part, depth: int) -> Iterator[list[Array]]:
    requests = dataset.all_requests(part)
    cold = requests[requests.histories.lengths == 0]
    warm = requests.with_history().sample(MAX_REQUESTS)
    # Where no newcomer is held out, users stripped of their history stand in for them.
    cold = (cold if len(cold) else warm.without_history()).sample(MAX_REQUESTS // 4)
    for group in (warm, cold):
        items, _, logits = replay(scorer, dataset, group, depth)
        rows, _ = found = np.nonzero(items >= 0)
        hits, lengths = group.targets.holds(items)[found], group.histories.lengths[rows]
        yield [group.user[rows], group.time[rows], items[found], lengths, hits, logits[found]]
