"""Batched beam search over the trie, with no loop over requests or beams."""

import torch
from torch import Tensor

from fairsid.model.item_sets import Filters
from fairsid.model.pairs import row_log_softmax, row_top_k
from fairsid.model.scorer import Query, Scorer


@torch.no_grad()
def beam_search(
    scorer: Scorer, query: Query, filters: Filters, width: int, k: int
) -> tuple[Tensor, Tensor]:
    """Items and scores [requests, k], best first.

    Only nodes with an admitted item stay in the beam, so with `width >= k` a list is short
    (ending in -1) only when fewer than k items are admitted.
    """
    head, tree = scorer.model.head, scorer.model.tree
    rows = torch.arange(len(query), device=scorer.model.device)[:, None]
    contexts = query.states[:, None]  # [requests, beams, width]
    nodes, log_probs = torch.zeros_like(rows), query.states.new_zeros(len(query), 1)

    for depth, level in enumerate(tree.levels):
        step = head.token_log_probs(
            contexts, depth, scorer.model.offsets[depth][nodes], scorer.token_units
        )
        totals = (log_probs[..., None] + step).flatten(1)
        children, slots = level.children[nodes].flatten(1).clamp(min=0), None
        # Deep in the tree, few tokens are valid. Only those are worth filtering and weighing.
        if depth and (valid := int((totals > -torch.inf).sum(1).max())) < totals.shape[1] // 2:
            totals, slots = totals.topk(max(1, valid), sorted=False)
            children = children.gather(1, slots)
        admitted = filters.admit_any(rows, level.start[children], level.size[children])
        totals = totals.masked_fill(~admitted, -torch.inf)
        promise = _promise(scorer, query, depth, children, totals)
        kept = promise.topk(min(width, len(level.size), totals.shape[1]), sorted=False).indices
        nodes, log_probs = children.gather(1, kept), totals.gather(1, kept)
        if level is not tree.levels[-1]:
            kept = kept if slots is None else slots.gather(1, kept)
            beams, tokens = kept // step.shape[-1], kept % step.shape[-1]
            contexts = head.extend(contexts[rows, beams], depth, tokens)

    alive = (log_probs > -torch.inf).nonzero(as_tuple=True)
    beam, items = tree.items_under(nodes[alive])
    rows = alive[0].index_select(0, beam)
    signals = scorer.signals(query, rows, items)
    within = row_log_softmax(signals["dense"], beam, len(alive[0]))
    signals["ids"] = log_probs[alive].index_select(0, beam) + within
    scores = scorer.policy.weights.total(signals) + scorer.priors.index_select(0, items)
    scores += scorer.lean(signals["dense"], signals["similar"]) * scorer.unseen[items]
    scores = scores.masked_fill(~filters.admit(rows, items), -torch.inf)
    return row_top_k(scores, rows, items, len(query), k)


def _promise(scorer: Scorer, query: Query, depth: int, nodes: Tensor, log_probs: Tensor) -> Tensor:
    """[requests, nodes] how good the items under each node are likely to be."""
    tree, weights = scorer.model.tree, scorer.policy.weights
    start, size = tree.levels[depth].start[nodes], tree.levels[depth].size[nodes]
    # The log-probability stands in for the dense score too, which only items have.
    promise = max(weights.ids + weights.dense, 0.1) * log_probs + scorer.node_priors[depth][nodes]
    topics = tree.levels[0].node_of[tree.order[start]]
    promise += weights.similar * (query.profiles @ scorer.topics.T).gather(1, topics)
    rows = torch.arange(len(query), device=nodes.device)[:, None]
    promise += max(weights.together, 0) * query.together.total(rows, start, size).log1p()
    if scorer.policy.exclude_seen:
        return promise
    own = query.own.total(rows, start, size)
    return promise + (weights.own * (own > 0) + weights.own_count * own.clamp(min=1).log()).relu()
