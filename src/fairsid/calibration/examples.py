"""Items that were shown or recommended, beside what came of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow.compute as pc
import torch
from torch import Tensor

from fairsid.calibration.contexts import (
    HISTORY,
    MAX_CURVED,
    POPULARITY,
    POSITION,
    item_contexts,
    own_contexts,
)
from fairsid.data.counts.activity import BANDS
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part, Requests
from fairsid.ragged import Array, Ragged
from fairsid.ranking.features.pairs import Pairs
from fairsid.ranking.keyed import keys_of
from fairsid.ranking.lists import batches
from fairsid.ranking.replay import Replay, Trace
from fairsid.ranking.scorer import Scorer
from fairsid.tensor_files import TensorRecord

NEXT_BASKET = "next_basket"  # The outcome when there are no impressions.
MAX_REQUESTS = 12_000
MAX_LISTS = 50_000  # Where each item or each of many values has weights of its own.
SHORTLIST = 16  # Balanced lists draw on the best of each band, so the layer is fitted on those too.


@dataclass(frozen=True)
class Examples:
    """Columns of equal length."""

    user: Array
    time: Array
    item: Array
    contexts: dict[str, Array]
    labels: dict[str, Array]


@dataclass(frozen=True)
class Evidence(TensorRecord):
    """What a calibrator was fitted on, so that the audit can fit its rivals on the same."""

    logits: Tensor  # [rows, outcomes]
    labels: Tensor  # [rows, outcomes]

    @classmethod
    def of(cls, examples: Examples, logits: Array, outcomes: list[str]) -> Self:
        labels = np.stack([examples.labels[name] for name in outcomes], 1)
        return cls(*map(torch.tensor, (logits, labels)))


def held_out_logits(
    scorer: Scorer,
    dataset: Dataset,
    part: Part,
    k: int,
    item_columns: Sequence[str] = (),
    answered: Replay | None = None,
) -> tuple[Examples, Array]:
    """This part's impressions if there are any, else its lists, or in validation its shortlists.

    Returns them and their logits [rows, outcomes]. FIT stands for all validation impressions.
    item_columns: those of the catalogue that are contexts too.
    answered: the part's requests that have a history, if they are scored already.
    """
    if (table := dataset.impressions) is None:
        pieces = list(_listed(scorer, dataset, part, k, answered))
        columns = {name: np.concatenate([its[name] for its in pieces]) for name in pieces[0]}
        user, time, item, hits, logits = (
            columns.pop(name) for name in ("user", "time", "item", "hits", "logits")
        )
        examples = Examples(user, time, item, columns, {NEXT_BASKET: hits})
    else:
        sizes = (len(pc.unique(table[f"context:{name}"])) for name in dataset.facts.contexts)
        embeds = part == Part.FIT and (item_columns or max(sizes, default=0) > MAX_CURVED)
        # A few users' clicks are very alike, and weights under a prior hardly overfit the
        # tuning half.
        parts = (Part.TUNE, part) if part == Part.FIT else (part,)
        examples = shown(dataset, *parts, limit=MAX_LISTS if embeds else MAX_REQUESTS)
        logits = of_shown(scorer, dataset, examples, scorer.logits)
        logits = logits[:, -scorer.ranker.shape.outcomes :]
    catalogue = item_contexts(item_columns, scorer.state.vocabulary)
    of_items = {name: column[examples.item] for name, column in catalogue.items()}
    return replace(examples, contexts=examples.contexts | of_items), logits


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


def of_shown(
    scorer: Scorer, dataset: Dataset, examples: Examples, measure: Callable[[Pairs], Array]
) -> Array:
    """[rows, ...] a measure of each, from the user's history as it stood before that list."""
    (user, time), moment = _moments(examples.user, examples.time)
    (owner, items), pair = np.unique(np.stack([moment, examples.item]), axis=1, return_inverse=True)
    candidates = Ragged.from_lengths(items, np.bincount(owner))
    queries = dataset.queries(
        Requests(user, time, dataset.events.histories_before(user, time), candidates)
    )
    pieces, places = [], []
    for period, activity in dataset.periods(time):
        then = scorer.as_of(activity)
        for rows in batches(period):
            pieces.append(
                measure(Pairs(then.profiles(queries[rows]), keys_of(*candidates[rows].pairs())))
            )
            places.append(candidates[rows].indices())
    return np.concatenate(pieces)[np.concatenate(places).argsort()[pair]]


def _moments(user: Array, time: Array) -> tuple[Array, Array]:
    """The distinct pairs [2, moments], and which of them each row is."""
    times, rank = np.unique(time, return_inverse=True)
    keys, moment = np.unique(user * len(times) + rank, return_inverse=True)
    return np.stack([keys // max(1, len(times)), times[keys % max(1, len(times))]]), moment


def _listed(
    scorer: Scorer, dataset: Dataset, part: Part, k: int, answered: Replay | None
) -> Iterator[dict[str, Array]]:
    everyone, testing = dataset.all_requests(part), part == Part.TEST

    def traced(requests: Requests, limit: int) -> Trace:
        """Snapshots that are newer than the generator would set the level too high."""
        if testing:
            return Trace.spread(dataset, requests, limit)
        return Trace.of(dataset, requests.sample(limit))

    warm = traced(everyone.with_history(), MAX_REQUESTS)
    cold = traced(everyone[everyone.histories.lengths == 0], MAX_REQUESTS // 4)
    # Where no newcomer is held out, users stripped of their history stand in for them.
    for trace in (warm, cold if len(cold) else warm.sample(MAX_REQUESTS // 4).without_history()):
        known = answered if trace is warm else None
        scored = known or Replay(scorer, dataset, trace, k, 0 if testing else SHORTLIST)
        lists = scored.lists(k if testing else SHORTLIST + BANDS * SHORTLIST // 2)
        hits = scored.requests.targets.holds(lists.items)
        for period, then, _ in scored.periods:
            rows, places = np.nonzero(lists.items[period] >= 0)
            rows, items = period[rows], lists.items[period[rows], places]
            yield own_contexts(lists.visits[rows], items, then.state.activity) | {
                "user": scored.requests.user[rows],
                "time": scored.requests.time[rows],
                "item": items,
                "hits": hits[rows, places],
                "logits": lists.logits[rows, places],
            }
