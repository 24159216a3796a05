"""Score the whole catalogue, with no search. The oracle of the beam."""

import torch
from torch import Tensor

from fairsid.model.scorer import Query, Scorer

# Request-item pairs that one batch of exact scoring may hold.
PAIRS_PER_BATCH = 2**21


def exact_batch_size(scorer: Scorer) -> int:
    leaves = len(scorer.model.tree.levels[-1].size)
    # A leaf holds a context vector, so it costs many times what an item does.
    return max(1, PAIRS_PER_BATCH // (len(scorer.units) + 16 * leaves))


@torch.no_grad()
def id_log_probs(scorer: Scorer, query: Query) -> Tensor:
    """[requests, items] log-probability of generating each item. Each row sums to one."""
    head, tree = scorer.model.head, scorer.model.tree
    contexts, log_probs = query.states[:, None], query.states.new_zeros(len(query), 1)
    for depth, level in enumerate(tree.levels):
        step = head.token_log_probs(contexts, depth, scorer.model.offsets[depth])
        log_probs = log_probs[:, level.parent] + step[:, level.parent, level.token]
        contexts = head.extend(contexts[:, level.parent], depth, level.token)
    leaves = torch.arange(log_probs.shape[1], device=log_probs.device).repeat(len(query))
    leaf, _, within = head.item_log_probs(contexts.flatten(0, 1), leaves, tree, scorer.units)
    return (log_probs.flatten().index_select(0, leaf) + within).view(len(query), -1)[:, tree.place]


def score_all(scorer: Scorer, query: Query) -> Tensor:
    """[requests, items] final scores."""
    log_probs = id_log_probs(scorer, query)
    rows, items = torch.ones_like(log_probs, dtype=torch.bool).nonzero().T.contiguous()
    return scorer.score(query, rows, items, log_probs.flatten()).view_as(log_probs)
