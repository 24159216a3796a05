"""From requests to lists: generate, rank, and cut to length. Every list is made here."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairsid.data.histories import Queries
from fairsid.ragged import Array, Ragged
from fairsid.ranking.features.pairs import Pairs
from fairsid.ranking.keyed import MAX_ROWS, best_of_each_row, distinct
from fairsid.ranking.policy import Policy
from fairsid.ranking.profiles import VISIT, Profiles
from fairsid.ranking.restrictions import ItemMask, Restrictions
from fairsid.ranking.scorer import Scorer
from fairsid.ranking.sources import candidates
from fairsid.ranking.sources.lifted import Lift
from fairsid.ranking.sources.search import Search
from fairsid.ranking.threads import in_threads

MAX_RANKED = 2000  # So many allowed items are all ranked. More are searched as a mask.
LISTED_PER_BATCH, BATCH = 2**20, min(128, MAX_ROWS)


class Ranked(NamedTuple):
    """A list of fewer than k eligible items ends in item -1, with score -inf."""

    items: Array  # [requests, k]
    scores: Array  # [requests, k]
    logits: Array  # [requests, k, outcomes] what probabilities are made from,
    visits: Array  # [requests] and in which contexts.


class Scored(NamedTuple):
    """A batch's candidates with their logits, which any correction can then order."""

    requests: Array  # The batch's rows among all requests.
    rows: Array  # [pairs] in the batch.
    items: Array
    logits: Array  # [pairs, outputs]
    visits: Array  # [requests]


def rank(
    scorer: Scorer, queries: Queries, k: int, restrictions: Restrictions | None = None
) -> Ranked:
    """With no restrictions given, seen items are excluded if the policy says so."""
    if restrictions is None:
        restrictions = Restrictions.of_seen(queries.histories, scorer.policy.exclude_seen)
    ranked = empty_lists(scorer, len(queries), k)
    for scored in score(scorer, queries, k, restrictions):
        fill(ranked, scorer, scored)
    return ranked


def empty_lists(scorer: Scorer, requests: int, k: int) -> Ranked:
    shape, outcomes = (requests, k), scorer.ranker.shape.outcomes
    items, scores = np.full(shape, -1), np.full(shape, -np.inf, "f")
    return Ranked(items, scores, np.zeros((*shape, outcomes), "f"), np.zeros(requests, VISIT))


def fill(ranked: Ranked, scorer: Scorer, scored: Scored) -> None:
    """Write a batch's lists."""
    requests, rows, items, logits, visits = scored
    scores, ranked.visits[requests] = (
        scorer.scores(items, logits, visits["events"][rows] > 0),
        visits,
    )
    best, ranks = best_of_each_row(rows, scores, ranked.items.shape[1])
    slots, outcomes = (requests[rows[best]], ranks), logits[best, -ranked.logits.shape[2] :]
    ranked.items[slots], ranked.scores[slots], ranked.logits[slots] = (
        items[best],
        scores[best],
        outcomes,
    )


def score(scorer: Scorer, queries: Queries, k: int, restrictions: Restrictions) -> Iterator[Scored]:
    def scored(batch: tuple[Array, Restrictions]) -> Scored:
        profiles = scorer.profiles(queries[batch[0]])
        pairs = retrieve_candidates(profiles, batch[1], scorer.policy, k)
        return Scored(batch[0], pairs.rows, pairs.items, scorer.logits(pairs), profiles.visits)

    parts = restricted_batches(restrictions, len(scorer.state.activity.counts))
    return in_threads(scored, parts, scorer.model.is_compact)


def retrieve_candidates(
    profiles: Profiles, restrictions: Restrictions, policy: Policy, k: int, lift: Lift | None = None
) -> Pairs:
    """restrictions: all of one kind."""
    if restrictions.allows[0]:
        return Pairs(profiles, restrictions.allowed_keys())
    search = Search(profiles, restrictions.listed, restrictions.mask, policy)
    keys = candidates(search, k)
    if lift:
        keys = distinct(keys, lift.candidates(search, k), lift.personal(search, k))
    return Pairs(profiles, keys)


def batches(rows: Array, size: int = BATCH) -> list[Array]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def restricted_batches(
    restrictions: Restrictions, items: int
) -> Iterator[tuple[Array, Restrictions]]:
    """Rows of requests, with restrictions that are all of one kind."""
    listed, allows, mask = restrictions.listed, restrictions.allows, restrictions.mask
    lengths = listed.lengths
    if len(lengths) == 1 and lengths[0] <= MAX_RANKED:
        yield np.zeros(1, np.int64), restrictions
        return
    many = allows & (lengths > MAX_RANKED)
    for chosen in (~allows, allows & ~many):
        size = min(BATCH, max(1, LISTED_PER_BATCH // (lengths[chosen].max(initial=0) + 1)))
        for rows in batches(chosen.nonzero()[0], size):
            yield rows, restrictions[rows]
    for row in many.nonzero()[0].tolist():
        holds = np.zeros(items, bool)
        holds[listed.row(row)] = True
        own = ItemMask(holds & mask.allowed if mask else holds)
        yield np.array([row]), Restrictions.of_seen(Ragged.from_lists([[]]), False, own)
