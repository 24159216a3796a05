"""Score the whole catalogue, with no search. It serves small ones, and is the beam's oracle."""

import torch
from torch import Tensor

from fairsid.model.scorer import Query, Scorer

# Request-item pairs in one batch of exact scoring. Their scores should stay in the CPU's cache.
PAIRS_PER_BATCH = 2**21


def exact_batch_size(scorer: Scorer) -> int:
    # A prefix holds a context vector and its tokens' logits, so it costs far more than an item.
    prefixes = sum(len(level.size) for level in scorer.model.tree.levels[:-1])
    return max(1, PAIRS_PER_BATCH // (len(scorer.units) + 256 * prefixes))


def working_space(scorer: Scorer, requests: int) -> Tensor:
    """Reused from batch to batch. Fresh memory costs more in page faults than in arithmetic."""
    return scorer.units.new_empty(2, requests, len(scorer.units))


@torch.no_grad()
def leaf_log_probs(scorer: Scorer, query: Query) -> Tensor:
    """[requests, leaves] log-probability of generating each leaf's tokens."""
    head, levels = scorer.model.head, scorer.model.tree.levels
    contexts, log_probs = query.states[:, None], query.states.new_zeros(len(query), 1)
    for depth, level in enumerate(levels):
        step = head.token_log_probs(contexts, depth, scorer.model.offsets[depth])
        log_probs = log_probs[:, level.parent] + step[:, level.parent, level.token]
        if level is not levels[-1]:
            contexts = head.extend(contexts[:, level.parent], depth, level.token)
    return log_probs


def dense_and_lift(
    scorer: Scorer, query: Query, space: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Dense logits [requests, items], and what turns each into the item's ID log-probability.

    That is its leaf's log-probability, less the log-sum-exp of the dense logits in the leaf.
    space: from `working_space`, to write both in.
    """
    dense, lift = (working_space(scorer, len(query)) if space is None else space)[:, : len(query)]
    torch.mm(query.dense, scorer.units.T, out=dense)
    log_probs = leaf_log_probs(scorer, query)
    leaves = scorer.model.tree.levels[-1].node_of.expand_as(dense)
    # Logits are bounded, so exp is safe.
    totals = torch.zeros_like(log_probs).scatter_add_(1, leaves, torch.exp(dense, out=lift))
    return dense, torch.gather(log_probs - totals.log(), 1, leaves, out=lift)


def score_all(scorer: Scorer, query: Query, space: Tensor | None = None) -> Tensor:
    """[requests, items] final scores."""
    weights = scorer.policy.weights
    dense, lift = dense_and_lift(scorer, query, space)
    scores = torch.add(scorer.priors, lift, alpha=weights.ids, out=lift)
    scores.add_(dense, alpha=weights.ids + weights.dense)
    if weights.similar:
        scores.addmm_(query.profiles, scorer.model.items.vectors.T, alpha=weights.similar)
    own, together = query.own, query.together
    # `dense` is done with, and serves as scratch space.
    if weights.own or weights.own_count or weights.own_popular:
        signals = scorer.own_signals(own.items, own.member_totals(dense))
        scores[own.rows, own.items] += weights.total(signals)
    if weights.together:
        signal = together.member_totals(dense).log1p()
        scores[together.rows, together.items] += weights.together * signal
    return scores
