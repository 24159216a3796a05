"""Score the whole catalogue, with no search. It serves small ones, and is the beam's oracle."""

import torch
from torch import Tensor

from fairsid.hardware import batch_scale, upload
from fairsid.model.scorer import TASTES, Query, Scorer

# Request-item pairs in one batch of exact scoring.
PAIRS_PER_BATCH = 2**22


def exact_batch_size(scorer: Scorer) -> int:
    # A prefix holds a context vector and its tokens' logits, so it costs far more than an item.
    prefixes = sum(len(level.size) for level in scorer.model.tree.levels[:-1])
    pairs = PAIRS_PER_BATCH * batch_scale(scorer.model.device)
    size = max(1, pairs // (len(scorer.units) + 256 * prefixes))
    return size // 32 * 32 or size  # Whole vector registers.


def working_space(scorer: Scorer, requests: int) -> Tensor:
    """Reused from batch to batch. Fresh memory costs more in page faults than in arithmetic."""
    return scorer.units.new_empty(2, requests * len(scorer.units))


def _matrices(scorer: Scorer, query: Query, space: Tensor | None) -> list[Tensor]:
    """Two of [items, requests]. With items as rows, products and sums by leaf are faster."""
    space, size = working_space(scorer, len(query)) if space is None else space, len(scorer.units)
    return [row[: len(query) * size].view(size, -1) for row in space.unbind()]


@torch.no_grad()
def leaf_log_probs(scorer: Scorer, query: Query) -> Tensor:
    """[requests, leaves] log-probability of generating each leaf's tokens."""
    head, levels = scorer.model.head, scorer.model.tree.levels
    contexts, log_probs = query.states[:, None], query.states.new_zeros(len(query), 1)
    for depth, level in enumerate(levels):
        step = head.token_log_probs(
            contexts, depth, scorer.model.offsets[depth], scorer.token_units
        )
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
    dense, lift = _matrices(scorer, query, space)
    torch.mm(scorer.tables(len(query))[0], query.dense.T, out=dense)
    log_probs, leaves = leaf_log_probs(scorer, query).T, scorer.model.tree.levels[-1].node_of
    # Logits are bounded, so exp is safe.
    odds, places = torch.exp(dense, out=lift), leaves[:, None].expand_as(dense)
    totals = dense.new_zeros(log_probs.shape).scatter_add_(0, places, odds)
    return dense.T, torch.gather(totals.log_().neg_().add_(log_probs), 0, places, out=lift).T


@torch.no_grad()
def score_all(scorer: Scorer, query: Query, space: Tensor | None = None) -> Tensor:
    """[requests, items] final scores."""
    weights, (units, vectors) = scorer.policy.weights, scorer.tables(len(query))
    if weights.ids:
        scratch, scores = dense_and_lift(scorer, query, space)
        torch.add(scorer.priors, scores, alpha=weights.ids, out=scores)
        scores.add_(scratch, alpha=weights.ids + weights.dense)
    else:
        scratch, scores = (its.T for its in _matrices(scorer, query, space))
        torch.addmm(scorer.priors[:, None], units, query.dense.T, alpha=weights.dense, out=scores.T)
    if weights.similar:
        scores.addmm_(query.profiles, vectors.T, alpha=weights.similar)
    if any(tastes := [getattr(weights, f"{name}_taste") for name in TASTES]):
        scores.addmm_(query.tastes * upload(torch.tensor(tastes), scores.device), scorer.traits.T)
    if len(unseen := scorer.unseen_items):
        pairs = (scorer.units, query.dense), (scorer.model.items.vectors, query.profiles)
        dots = (table.index_select(0, unseen) @ queries.T for table, queries in pairs)
        scores.T.index_add_(0, unseen, scorer.lean(*dots))
    own, together = query.own, query.together
    # An item that is in a set twice adds its signal in two parts.
    if weights.own or weights.own_count or weights.own_popular:
        counts = own.member_totals(scratch)
        signals = scorer.own_signals(own.items, counts)
        own.add_to(scores, weights.total(signals) / counts)
    if weights.together:
        totals = together.member_totals(scratch)
        together.add_to(scores, totals.log1p().div_(totals).mul_(weights.together))
    return scores
