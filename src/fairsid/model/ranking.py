"""From histories to ranked lists: batching, filters and the fallback around the beam."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fairsid.model.beam import beam_search
from fairsid.model.exact import exact_batch_size, score_all
from fairsid.model.item_sets import Filters, ItemSets
from fairsid.model.pairs import row_top_k
from fairsid.model.scorer import Scorer
from fairsid.ragged import Array, Ragged

BEAMS_PER_BATCH = 8192


@dataclass(frozen=True)
class Restrictions:
    """Each request lists either the items that it excludes, or the only ones that it allows."""

    listed: Ragged
    allows: Array

    def __getitem__(self, rows: Array) -> "Restrictions":
        return Restrictions(self.listed[rows], self.allows[rows])


def rank(
    scorer: Scorer, histories: Ragged, k: int, restrictions: Restrictions | None = None
) -> tuple[Array, Array]:
    """Items and scores [requests, k]. A list of fewer than k eligible items ends in -1 and -inf.

    With no restrictions given, seen items are excluded if the policy says so.
    """
    if restrictions is None:
        seen = histories if scorer.policy.exclude_seen else histories.last(0)
        restrictions = Restrictions(seen, np.zeros(len(seen), bool))
    items = np.empty((len(histories), k), np.int64)
    scores = np.empty((len(histories), k), np.float32)
    width = max(k, scorer.policy.beam_width)
    exact = len(scorer.units) <= scorer.policy.exact_up_to
    size = exact_batch_size(scorer) if exact else max(1, BEAMS_PER_BATCH // width)
    for rows in batches(histories.lengths > 0, size):
        query, filters = scorer.query(histories[rows]), _filters(scorer, restrictions[rows])
        if exact:
            found = filters.best(score_all(scorer, query), k)
        else:
            found = beam_search(scorer, query, filters, width, k)
        items[rows], scores[rows] = (tensor.cpu().numpy() for tensor in found)
    for rows in batches(histories.lengths == 0, exact_batch_size(scorer)):
        found = _best_sellers(scorer, restrictions[rows], k)
        items[rows], scores[rows] = (tensor.cpu().numpy() for tensor in found)
    return items, scores


def score_items(scorer: Scorer, histories: Ragged, candidates: Ragged) -> Array:
    """The score of each request's distinct candidates, in the order of `candidates.pairs()`."""
    owners, items = candidates.pairs()
    scores = scorer.fallback.cpu().numpy()[items]
    slots = Ragged.from_lengths(np.arange(len(owners)), candidates.lengths)
    for batch in batches(histories.lengths > 0, exact_batch_size(scorer)):
        exact = score_all(scorer, scorer.query(histories[batch]))[candidates[batch].pairs()]
        scores[slots[batch].pairs()[1]] = exact.cpu().numpy()
    return scores


def batches(chosen: Array, size: int) -> list[Array]:
    """The indices where `chosen` is true, `size` at a time."""
    rows = np.flatnonzero(chosen)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _filters(scorer: Scorer, restrictions: Restrictions) -> Filters:
    rows, items = restrictions.listed.pairs()
    listed = ItemSets(
        scorer.model.tree,
        *np.divmod(np.unique(rows * len(scorer.units) + items), len(scorer.units)),
    )
    return Filters(listed, torch.tensor(restrictions.allows, device=scorer.model.device))


def _best_sellers(scorer: Scorer, restrictions: Restrictions, k: int) -> tuple[Tensor, Tensor]:
    requests, fallback = len(restrictions.allows), scorer.fallback
    # Exclusions can push a list only so far down; what is allowed may be anywhere.
    depth = len(fallback) if restrictions.allows.any() else k + restrictions.listed.lengths.max()
    best = scorer.best_sellers[: int(depth)]
    rows = torch.arange(requests, device=best.device).repeat_interleave(len(best))
    items = best.repeat(requests)
    admitted = _filters(scorer, restrictions).admit(rows, items)
    return row_top_k(fallback[items].masked_fill(~admitted, -torch.inf), rows, items, requests, k)
