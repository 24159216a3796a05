"""Batched beam search over the trie, with no loop over requests or beams."""

import torch
from torch import Tensor

from fairsid.model.item_sets import Filters
from fairsid.model.pairs import row_top_k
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
        step = head.token_log_probs(contexts, depth, scorer.model.offsets[depth][nodes])
        totals = (log_probs[..., None] + step).flatten(1)
        children = level.children[nodes].flatten(1).clamp(min=0)
        admitted = filters.admit_any(rows, level.start[children], level.size[children])
        totals = totals.masked_fill(~admitted, -torch.inf)
        promise = scorer.promise(query, depth, rows, children, totals)
        kept = promise.topk(min(width, len(level.size)), sorted=False).indices
        nodes, log_probs = children.gather(1, kept), totals.gather(1, kept)
        beams, tokens = kept // step.shape[-1], kept % step.shape[-1]
        contexts = head.extend(contexts[rows, beams], depth, tokens)

    alive = (log_probs > -torch.inf).nonzero(as_tuple=True)
    beam, items, within = head.item_log_probs(contexts[alive], nodes[alive], tree, scorer.units)
    item_rows = alive[0].index_select(0, beam)
    scores = scorer.score(query, item_rows, items, log_probs[alive].index_select(0, beam) + within)
    scores = scores.masked_fill(~filters.admit(item_rows, items), -torch.inf)
    return row_top_k(scores, item_rows, items, len(query), k)
