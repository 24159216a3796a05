"""From histories to ranked lists: batching, filters and the fallback around the search."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from fairsid.hardware import batch_scale
from fairsid.model.beam import beam_search
from fairsid.model.exact import exact_batch_size, score_all, working_space
from fairsid.model.item_sets import Filters, ItemSets, Shelf
from fairsid.model.pairs import row_top_k
from fairsid.model.scorer import Query, Scorer
from fairsid.ragged import Array, Ragged
from fairsid.tokenizer.tree import runs

BEAMS_PER_BATCH = 2**14
NEAREST_TOPICS, NEAR_PER_SLOT = 4, 20


@dataclass(frozen=True)
class Restrictions:
    """Each request lists either the items that it excludes, or the only ones that it allows."""

    listed: Ragged
    allows: Array
    shelf: Shelf | None = None  # For all of them.

    @classmethod
    def of_seen(cls, histories: Ragged, exclude: bool, shelf: Shelf | None = None) -> Self:
        seen = Ragged(histories.values, histories.starts, histories.ends)
        return cls(seen if exclude else seen.last(0), np.zeros(len(seen), bool), shelf)

    def __getitem__(self, rows: Array) -> "Restrictions":
        return Restrictions(self.listed[rows], self.allows[rows], self.shelf)


class Ranked(NamedTuple):
    """A list of fewer than k eligible items ends in item -1, with score -inf."""

    items: Array  # [requests, k]
    scores: Array  # [requests, k]
    logits: Array  # [requests, k, outcomes] what probabilities are made from.

    @classmethod
    def empty(cls, scorer: Scorer, requests: int, k: int) -> "Ranked":
        shape, outcomes = (requests, k), len(scorer.head.bias) if scorer.head else 1
        return cls(
            np.empty(shape, np.int64), np.empty(shape, "f"), np.empty((*shape, outcomes), "f")
        )

    def fill(self, rows: Array, values: tuple[Array, ...]) -> None:
        for column, value in zip(self, values, strict=True):
            column[rows] = value


@torch.inference_mode()
def rank(
    scorer: Scorer, histories: Ragged, k: int, restrictions: Restrictions | None = None
) -> Ranked:
    """With no restrictions given, seen items are excluded if the policy says so."""
    policy, ranked = scorer.policy, Ranked.empty(scorer, len(histories), k)
    if restrictions is None:
        restrictions = Restrictions.of_seen(histories, policy.exclude_seen)
    width, exact = max(k, policy.beam_width), scorer.exact
    depth = width if policy.reorder else k
    beams = BEAMS_PER_BATCH * batch_scale(scorer.model.device)
    size = exact_batch_size(scorer) if exact else max(1, beams // width)
    space = working_space(scorer, exact * min(size, len(histories)))
    for rows in batches(histories.lengths > 0, size):
        query, filters = scorer.query(histories[rows]), _filters(scorer, restrictions[rows])
        if exact:
            items, scores = filters.best(score_all(scorer, query, space), depth)
        else:
            items, scores = beam_search(scorer, query, filters, width, depth)
        logits = _logits(scorer, query, items, scores + scorer.penalty[items])
        if policy.reorder:
            scores = (logits[..., 0] - scorer.penalty[items]).masked_fill(items < 0, -torch.inf)
            scores, order = scores.topk(k)
            items, logits = items.gather(1, order), logits.take_along_dim(order[..., None], 1)
        ranked.fill(rows, tuple(tensor.cpu().numpy() for tensor in (items, scores, logits)))
    for rows in batches(histories.lengths == 0, size):
        items, scores = _best_sellers(scorer, restrictions[rows], k)
        found = items, scores, _logits(scorer, None, items, scores)
        ranked.fill(rows, tuple(tensor.cpu().numpy() for tensor in found))
    return ranked


@torch.inference_mode()
def similar_to(
    scorer: Scorer, item: int, k: int, restrictions: Restrictions
) -> tuple[Array, Array]:
    """[1, k] items and scores: the mean of two cosines, of what was learnt and of the vectors."""
    filters, (units, vectors) = _filters(scorer, restrictions), scorer.tables(1)

    def likeness(rows: Tensor | slice) -> Tensor:
        learnt = units[rows] @ units[item] / (scorer.lengths[rows] * scorer.lengths[item])
        return (learnt + vectors[rows] @ vectors[item]) / 2

    if not scorer.exact:  # First among the items of the nearest few topics.
        level, count = scorer.model.tree.levels[0], min(NEAREST_TOPICS, len(scorer.topics))
        topics = (scorer.topics @ vectors[item]).topk(count).indices
        near = scorer.model.tree.order[runs(level.start[topics], level.size[topics])[1]]
        near = near[filters.admit(torch.zeros_like(near), near)]
        if len(near) >= NEAR_PER_SLOT * k:
            scores, places = likeness(near).topk(k)
            return near[places][None].cpu().numpy(), scores[None].cpu().numpy()
    items, scores = filters.best(likeness(slice(None))[None], k)
    return items.cpu().numpy(), scores.cpu().numpy()


@torch.no_grad()
def candidate_features(scorer: Scorer, histories: Ragged, candidates: Ragged) -> Tensor:
    """`Scorer.features` of each request's distinct candidates, ordered as `candidates.pairs()`."""
    device = scorer.model.device
    owners, items = (torch.from_numpy(array).to(device) for array in candidates.pairs())
    features = scorer.features(None, owners, items, scorer.fallback[items])
    slots = Ragged.from_lengths(np.arange(len(owners)), candidates.lengths)
    for batch in batches(histories.lengths > 0, exact_batch_size(scorer)):
        query = scorer.query(histories[batch])
        rows, places = (torch.from_numpy(array).to(device) for array in slots[batch].pairs())
        scores = score_all(scorer, query)[rows, items[places]] + scorer.penalty[items[places]]
        features[places] = scorer.features(query, rows, items[places], scores)
    return features


def batches(chosen: Array, size: int) -> list[Array]:
    """The indices where `chosen` is true, `size` at a time."""
    rows = np.flatnonzero(chosen)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _logits(scorer: Scorer, query: Query | None, items: Tensor, scores: Tensor) -> Tensor:
    """scores: before the frequency correction, which says nothing of what a user will do."""
    if scorer.head is None:
        return scores[..., None]
    found = (items >= 0).nonzero(as_tuple=True)
    features = scorer.features(query, found[0], items[found], scores[found])
    logits = scores.new_zeros(*items.shape, len(scorer.head.bias))
    logits[found] = scorer.relevance(features, items[found])
    return logits


def _filters(scorer: Scorer, restrictions: Restrictions) -> Filters:
    (rows, items), size = restrictions.listed.pairs(), len(scorer.units)
    keys, shelf = rows * size + items, restrictions.shelf
    keys = np.unique(keys[shelf.holds[items]] if shelf else keys)
    listed = ItemSets(scorer.model.tree, *np.divmod(keys, size))
    return Filters(listed, torch.from_numpy(restrictions.allows).to(scorer.model.device), shelf)


def _best_sellers(scorer: Scorer, restrictions: Restrictions, k: int) -> tuple[Tensor, Tensor]:
    listed, allows, shelf = restrictions.listed, restrictions.allows, restrictions.shelf
    order, standing = scorer.best_sellers
    # Exclusions can push a list only so far down; what is allowed may be anywhere.
    depth = k + int(listed.lengths.max())
    best = shelf.first(order, depth) if shelf else order
    candidates = [
        np.unique(listed.row(row)) if allows[row] else best[: k + length]
        for row, length in enumerate(listed.lengths)
    ]
    pairs = Ragged.from_lengths(np.concatenate(candidates), np.array(list(map(len, candidates))))
    rows, items = (torch.from_numpy(array).to(scorer.model.device) for array in pairs.pairs())
    admitted = _filters(scorer, restrictions).admit(rows, items)
    found, _ = row_top_k(
        standing[items].masked_fill(~admitted, -torch.inf), rows, items, len(allows), k
    )
    return found, scorer.fallback[found].masked_fill(found < 0, -torch.inf)
