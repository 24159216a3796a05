"""Batched beam search over the trie, with no loop over requests or beams."""

import torch
from torch import Tensor

from fairsid.model.item_sets import Filters, ItemSets
from fairsid.model.pairs import row_log_softmax, row_top_k
from fairsid.model.scorer import Query, Scorer
from fairsid.tokenizer.tree import Level

# Above the last level a third of the width is enough, and each node there costs a softmax.
MIN_UPPER = 32


@torch.no_grad()
def beam_search(
    scorer: Scorer, query: Query, filters: Filters, width: int, k: int
) -> tuple[Tensor, Tensor]:
    """Items and scores [requests, k], best first.

    Only nodes with an admitted item stay in the beam, so with `width >= k` a list is short
    (ending in -1) only when fewer than k items are admitted.
    """
    head, tree, weights = scorer.model.head, scorer.model.tree, scorer.policy.weights
    rows = torch.arange(len(query), device=scorer.model.device)[:, None]
    contexts = query.states[:, None]  # [requests, beams, width]
    nodes, log_probs = torch.zeros_like(rows), query.states.new_zeros(len(query), 1)
    # The log-probability stands in for the dense score too, which only items have.
    trust = max(weights.ids + weights.dense, 0.1)
    topical = weights.similar * (query.profiles @ scorer.topics.T)[:, tree.levels[0].children[0]]

    for depth, level in enumerate(tree.levels):
        offsets = _rows(scorer.model.offsets[depth], nodes)
        step = head.token_log_probs(contexts, depth, offsets, scorer.token_units)
        # [requests, beams, tokens] how good the items under each child are likely to be.
        promise = _rows(scorer.child_priors[depth], nodes).add_(step, alpha=trust)
        promise += (trust * log_probs + topical)[..., None] if depth else topical[:, None]
        children = _Children(level, nodes, log_probs > -torch.inf)
        _favour(promise, children, query, scorer)
        _bar(promise, children, filters)

        wanted = width if level is tree.levels[-1] else max(k, min(width, MIN_UPPER), width // 3)
        wanted = min(wanted, len(level.size), promise[0].numel())
        best, kept = promise.flatten(1).topk(wanted, sorted=False)
        beams, tokens = kept // step.shape[-1], kept % step.shape[-1]
        log_probs = log_probs.gather(1, beams) + step.flatten(1).gather(1, kept)
        log_probs.masked_fill_(best == -torch.inf, -torch.inf)
        nodes = level.children[nodes.gather(1, beams), tokens].clamp_(min=0)
        if level is not tree.levels[-1]:
            topical = topical.gather(1, beams if depth else tokens)
            contexts = head.extend(contexts[rows, beams], depth, tokens)

    alive = (log_probs > -torch.inf).nonzero(as_tuple=True)
    beam, items = tree.items_under(nodes[alive])
    rows = alive[0].index_select(0, beam)
    signals = scorer.signals(query, rows, items)
    within = row_log_softmax(signals["dense"], beam, len(alive[0]))
    signals["ids"] = log_probs[alive].index_select(0, beam) + within
    scores = weights.total(signals) + scorer.priors.index_select(0, items)
    unseen = scorer.unseen.index_select(0, items)
    scores += scorer.lean(signals["dense"], signals["similar"]) * unseen
    scores = scores.masked_fill(~filters.admit(rows, items), -torch.inf)
    return row_top_k(scores, rows, items, len(query), k)


class _Children:
    """The children of a beam's nodes, laid out as [requests, beams, tokens]."""

    def __init__(self, level: Level, parents: Tensor, alive: Tensor) -> None:
        self.level, self.parents, count = level, parents, len(level.children)
        numbers = torch.arange(parents.numel(), device=parents.device, dtype=torch.int32)
        self._beam_of = numbers.new_full((len(parents), count + 1), -1)
        self._beam_of.scatter_(1, parents.masked_fill(~alive, count), numbers.view_as(parents))

    def totals(self, sets: ItemSets) -> tuple[Tensor, Tensor, Tensor]:
        """For each child that holds a member: its slot in the layout, itself, and their weight."""
        level, tokens = self.level, self.level.children.shape[1]
        nodes = level.node_of[sets.items]
        beams = self._beam_of[sets.rows, level.parent[nodes]].long()
        inside = (beams >= 0).nonzero()[:, 0]
        nodes = nodes[inside]
        slots, child = (beams[inside] * tokens + level.token[nodes]).unique(return_inverse=True)
        weights = sets.weights.new_zeros(len(slots)).index_add_(0, child, sets.weights[inside])
        return slots, torch.empty_like(slots).scatter_(0, child, nodes), weights


def _favour(promise: Tensor, children: _Children, query: Query, scorer: Scorer) -> None:
    """Toward items chosen beside the history's and, where users buy again, toward its own."""
    weights, flat = scorer.policy.weights, promise.view(-1)
    if weights.together > 0:
        slots, _, total = children.totals(query.together)
        flat[slots] += weights.together * total.log1p()
    if not scorer.policy.exclude_seen:
        slots, _, count = children.totals(query.own)
        flat[slots] += (weights.own + weights.own_count * count.log()).relu()


def _bar(promise: Tensor, children: _Children, filters: Filters) -> None:
    """Children with no admitted item get -inf."""
    level, shelf, flat = children.level, filters.shelf, promise.view(-1)
    slots, nodes, listed = children.totals(filters.listed)
    allows, before = filters.allows[slots // promise[0].numel()], flat[slots]
    eligible = shelf.count(level.start[nodes], level.size[nodes]) if shelf else level.size[nodes]
    promise.index_fill_(0, filters.allows.nonzero()[:, 0], -torch.inf)
    flat[slots] = before.masked_fill(~allows & (listed >= eligible), -torch.inf)
    if shelf:
        promise += _rows(shelf.child_offsets(level), children.parents)


def _rows(table: Tensor, nodes: Tensor) -> Tensor:
    return table.index_select(0, nodes.flatten()).view(*nodes.shape, -1)
