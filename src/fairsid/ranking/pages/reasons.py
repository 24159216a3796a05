"""Why an item is listed: of all that has evidence behind it, what adds most to its score."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from fairsid.data.counts.activity import Activity, Neighbours
from fairsid.ragged import Array
from fairsid.ranking.features.pairs import Pairs
from fairsid.ranking.keyed import find
from fairsid.ranking.pages.reason_names import Reason
from fairsid.ranking.scorer import Scorer
from fairsid.ranking.state import State

# By how a feature's name begins. The first that fits counts, and None speaks for no reason.
SPEAKS_FOR: dict[tuple[str, ...], Reason | None] = {
    ("generator.untrained", "demand.unsold", "freshness.age", "freshness.launch"): "new",
    ("timing.away", "timing.tenure", "timing.snapshot", "timing.visit", "quantity.usual"): None,
    ("repeat.", "timing.", "quantity.", "rule.again"): "chosen_before",
    ("cooccurrence.", "rule.together"): "chosen_together",
    ("text.", "words.", "rule.text"): "similar",
    ("category.",): "same_category",
    ("generator.", "ids.", "semantic_id."): "taste",
    ("segment.",): "popular_with_similar_users",
    ("demand.", "freshness.", "weighted.", "rule."): "popular",
}
NAMED_ITEMS, REACH = 3, 50  # Items that a reason names, among the history's last so many.
SIMILAR = 0.2  # The least cosine that is called so.
NEW_ERAS = 3  # An item is new if all its events lie in the log's last so many eras.

# For each listed item, either whether a reason holds, or [items, seeds] how much each seed says so.
Evidence = Callable[[], Array]


class Because(NamedTuple):
    reason: Reason
    items: list[int]


def best_reasons(
    gains: dict[Reason, Array], evidence: dict[Reason, Evidence], seeds: Array
) -> list[Because]:
    """gains: [items] what each reason adds to the score. One with no evidence given holds."""
    names, table = list(gains), np.array(list(gains.values())).T
    found = cache(lambda name: evidence[name]() if name in evidence else np.ones(len(table), bool))
    reasons = []
    for place, (order, row) in enumerate(
        zip((-table).argsort().tolist(), table.tolist(), strict=True)
    ):
        for name in [*(names[n] for n in order if row[n] > 0), "popular", "new", "available"]:
            if (support := found(name)[place]).any():
                best = (-support).argsort(kind="stable")[:NAMED_ITEMS] if support.ndim else None
                behind = [] if best is None else seeds[best[support[best] > 0]].tolist()
                reasons.append(Because(name, behind))  # type: ignore[arg-type]
                break
    return reasons


def reasons_of_ranker(
    pairs: Pairs, at: Array, scorer: Scorer, further: dict[Reason, Array]
) -> list[Because]:
    """at: some of one request's pairs, which the ranker has scored. further: gains from rules."""
    profiles, state, items = pairs.profiles, pairs.state, pairs.items[at]
    own = slice(profiles.histories.starts[row := pairs.rows[at[0]]], profiles.histories.ends[row])
    history, ranker = profiles.items[own], scorer.ranker
    names, kept = _without_each(tuple(ranker.shape.features))
    # Each feature is held once for each reason. One that is missing counts as the average.
    table = np.where(kept.T[..., None], pairs.table[:, None, at], np.float32(np.nan))
    warm = np.full(len(kept) * len(at), len(history) > 0)
    logits = scorer.compiled.logits(table.reshape(len(table), -1), warm)
    logits = logits[:, int(scorer.policy.reorder)].reshape(len(kept), -1)
    logs = -np.logaddexp(0, -logits)

    distinct, places = np.unique(history, return_inverse=True)
    weights = np.bincount(places, profiles.fast[own] + profiles.slow[own], len(distinct))
    is_seed = np.zeros(len(distinct), bool)
    is_seed[np.argsort(-weights)[:REACH]] = True
    is_seed[(found := find(distinct, items))[found >= 0]] = True
    seeds, weights = distinct[is_seed], weights[is_seed]
    same = items[:, None] == seeds

    def cosines(table: Array) -> Array:
        return table[items] @ table[seeds].T * ~same

    def shared_values() -> Array:
        columns = state.vocabulary.categories.values()
        shared = ((its[items, None] == its[seeds]) & (its[seeds] >= 0) for its in columns)
        return sum(shared, np.zeros(same.shape)) * ~same * weights

    evidence: dict[Reason, Evidence] = evidence_of_items(state.activity, items) | {
        "chosen_before": lambda: 1.0 * same,
        "chosen_together": lambda: links(state.activity.neighbours, seeds, items) * weights,
        "similar": lambda: (cosines(state.generator.vector_rows) - SIMILAR).clip(min=0) * weights,
        "same_category": shared_values,
        "taste": lambda: cosines(state.generator.unit_rows).clip(min=0) * weights,
        "popular_with_similar_users": lambda: _in_segments(state, profiles.segments[row], items),
    }
    gains = dict(zip(names, logs[0] - logs[1:], strict=True))
    if not ranker.mean.any():  # It is not learnt, and has no average. What it weighs is why.
        gains = {name: 1.0 * (gain != 0) for name, gain in gains.items()}
    return best_reasons(gains | further, evidence, seeds)


def evidence_of_items(activity: Activity, items: Array) -> dict[Reason, Evidence]:
    def is_new() -> Array:
        early = activity.timeline[items, :-NEW_ERAS].any(1) | (len(activity.eras) < NEW_ERAS)
        return ~early | (activity.counts[items] == 0)

    demand = activity.recent_counts
    return {"popular": lambda: demand[items] > demand.mean(), "new": is_new}


def links(tables: dict[str, Neighbours], seeds: Array, items: Array) -> Array:
    """[items, seeds] how strongly each seed leads to each item, in all these tables."""
    order, total = items.argsort(), np.zeros((len(items), len(seeds)))
    for table in tables.values():
        lengths, others, weights = table.of(seeds)
        hits = np.flatnonzero(np.isin(others, items, kind="table"))
        owners = lengths.cumsum().searchsorted(hits, side="right")
        # Each seed's weights as shares, since some tables hold counts and others cosines.
        sums = np.bincount(np.arange(len(seeds)).repeat(lengths), weights, len(seeds))
        places = order[items[order].searchsorted(others[hits])]
        total[places, owners] += weights[hits] / sums[owners]
    return total


def _in_segments(state: State, segments: Array, items: Array) -> Array:
    table = state.activity.favourites
    return np.isin(items, table.of(segments[(segments >= 0) & (segments < len(table.lengths))])[1])


@lru_cache(8)
def _without_each(features: tuple[str, ...]) -> tuple[list[Reason], Array]:
    """The reasons, and [1 + reasons, features] those kept: all, then all but a reason's."""
    spoken = [
        next((reason for start, reason in SPEAKS_FOR.items() if name.startswith(start)), None)
        for name in features
    ]
    names = [reason for reason in dict.fromkeys(spoken) if reason]
    return names, np.array([[its != name for its in spoken] for name in ["", *names]])
