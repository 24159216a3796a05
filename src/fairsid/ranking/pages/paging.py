"""From candidates to one page of each list.

A list is built in rounds. The first fills its first places from the usual candidates, and each
further one searches deeper among what is left. What a page holds therefore never depends on how far
the list goes on, and pages cannot overlap.
"""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from fairsid.ragged import Array, Ragged
from fairsid.ranking.keyed import best_of_each_row
from fairsid.ranking.lists import restricted_batches
from fairsid.ranking.pages.pools import Pool, Pooling, Visitors
from fairsid.ranking.pages.reasons import Because
from fairsid.ranking.pages.rules import Rules, Selection
from fairsid.ranking.restrictions import ItemMask, Restrictions
from fairsid.ranking.sources import BASE_LENGTH
from fairsid.ranking.threads import in_threads

GROWTH, MAX_DEPTH = 4, 2000  # Of a round's reach over the last one's, and the deepest search.


@dataclass(frozen=True)
class Pages:
    """A page of fewer than k items ends in item -1, with score -inf."""

    items: Array  # [requests, k]
    scores: Array
    probabilities: Array  # [requests, k, outcomes]
    reasons: dict[tuple[int, int], Because] = field(default_factory=dict)  # By request and item.


@dataclass(frozen=True)
class Pager:
    pooling: Pooling
    outcomes: list[str]
    vectors: Tensor  # [items, dimensions] by which items are near-identical.
    side_by_side: bool = True  # Whether several batches may be scored at once.

    def pages(self, visitors: Visitors, restrictions: Restrictions, rules: Rules) -> Pages:
        shape, reach = (len(visitors.queries), rules.k), max(rules.k, BASE_LENGTH)
        chances = np.zeros((*shape, len(self.outcomes)))
        pages = Pages(np.full(shape, -1), np.full(shape, -np.inf, "f"), chances)

        def fill(part: tuple[Array, Restrictions]) -> None:
            requests, of_batch = part
            batch = visitors if len(requests) == len(visitors.queries) else visitors[requests]
            pool = self.pooling(batch, of_batch, rules, reach)
            if not rules.is_greedy and (rules.end <= reach or of_batch.allows[0]):
                at, ranks = best_of_each_row(pool.rows, pool.scores, rules.end)
                _write(pages, rules, pool, requests[pool.rows[at]], at, ranks, pool.scores[at])
                return
            for row, request in enumerate(requests):
                one = np.array([row])
                at = np.flatnonzero(pool.rows == row)
                self._in_rounds(pages, request, batch[one], of_batch[one], rules, pool, at)

        parts = restricted_batches(restrictions, len(self.vectors))
        list(in_threads(fill, parts, self.side_by_side))
        return pages

    def _in_rounds(
        self,
        pages: Pages,
        request: int,
        visitor: Visitors,
        restrictions: Restrictions,
        rules: Rules,
        pool: Pool,
        at: Array,
    ) -> None:
        """pool, at: the first round's candidates."""
        selection = Selection(rules, visitor.queries.histories.row(0), self.vectors)
        is_whole = restrictions.allows[0]  # Every eligible item is a candidate.
        reach = rules.end if is_whole else max(rules.k, BASE_LENGTH)
        while True:
            first, length = len(selection.items), min(rules.end, reach)
            places, scores = selection.extend(pool.items[at], pool.scores[at], length)
            ranks = first + np.arange(len(places))
            _write(pages, rules, pool, np.full(len(places), request), at[places], ranks, scores)
            ran_out = len(selection.items) < length and len(at) < min(reach, MAX_DEPTH)
            if is_whole or ran_out or len(selection.items) == rules.end:
                break
            reach *= GROWTH
            rest = _what_is_left(restrictions, selection)
            pool = self.pooling(visitor, rest, rules, min(reach, MAX_DEPTH))
            at = np.arange(len(pool.rows))
        if first > rules.offset:  # The page spans two rounds, and the later may have found better.
            order = np.argsort(-pages.scores[request], kind="stable")
            for column in (pages.items, pages.scores, pages.probabilities):
                column[request] = column[request, order]


def _what_is_left(restrictions: Restrictions, selection: Selection) -> Restrictions:
    mask, admitted = restrictions.mask, selection.open_items()
    if admitted is not None:
        mask = ItemMask(admitted & mask.allowed if mask else admitted)
    excluded = restrictions.listed.followed_by(Ragged.from_lists([selection.items]))
    return Restrictions(excluded, restrictions.allows, mask)


def _write(
    pages: Pages, rules: Rules, pool: Pool, requests: Array, at: Array, ranks: Array, scores: Array
) -> None:
    """at: the pool's pairs that have these ranks in these requests' whole lists."""
    if rules.offset:
        kept = ranks >= rules.offset
        requests, at, ranks, scores = requests[kept], at[kept], ranks[kept], scores[kept]
    slots = requests, ranks - rules.offset
    pages.items[slots], pages.scores[slots] = pool.items[at], scores
    pages.probabilities[slots] = pool.probabilities(at)
    for request in np.unique(requests).tolist() if rules.explain else ():
        own = at[requests == request]
        for item, because in zip(pool.items[own].tolist(), pool.reasons(own), strict=True):
            pages.reasons[request, item] = because
