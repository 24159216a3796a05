"""What the two stages minimise."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import nll_loss, normalize, softplus

from fairsid.hardware import upload
from fairsid.model.head import token_log_probs
from fairsid.model.network import GenerativeModel
from fairsid.model.pairs import pair_dots, row_log_softmax
from fairsid.tokenizer.tree import runs

LOOK_AHEAD = (1, 0.4, 0.2)


def token_loss(
    model: GenerativeModel, queries: Sequence[Tensor], targets: Tensor, offsets: list[Tensor]
) -> Tensor:
    """Cross-entropy of generating the targets' tokens. queries: by level, given those before."""
    nodes, loss = torch.zeros_like(targets), offsets[0].new_zeros(())
    for depth, (level, asked) in enumerate(zip(model.tree.levels, queries, strict=True)):
        units = normalize(model.token_outputs[depth])
        log_probs = token_log_probs(asked, units, offsets[depth][nodes])
        nodes = level.node_of[targets]
        loss = loss + nll_loss(log_probs, level.token[nodes])
    return loss


class _NegativesLogSumExp(torch.autograd.Function):
    """Log-sum-exp of `queries @ negatives.T`, without each row's column `own` (-1 for none).

    Autograd's version makes seven such matrices, which was 40% of a step. Logits are bounded.
    """

    @staticmethod
    def forward(context: Any, queries: Tensor, negatives: Tensor, own: Tensor) -> Tensor:
        odds, rows = (queries @ negatives.T).exp_(), torch.arange(len(own), device=own.device)
        odds[rows, own] *= own < 0
        totals = odds.sum(1).float() + 1e-20
        context.save_for_backward(queries, negatives, odds, totals)
        return totals.log()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        queries, negatives, odds, totals = context.saved_tensors
        scale = (gradient / totals)[:, None]
        return (odds @ negatives.to(odds)) * scale, odds.T @ (queries * scale).to(odds), None


def dense_loss(
    queries: Tensor, units: Tensor, targets: Tensor, negatives: Tensor, positions: Tensor
) -> Tensor:
    """Sampled softmax on cosine similarity, for the next item and, less so, those after it.

    Targets, and the negatives that the batch shares, index `units`.
    """
    column = targets.new_full((len(units),), -1)
    column[negatives] = torch.arange(len(negatives), device=units.device)
    rivals = _NegativesLogSumExp.apply(queries, units.index_select(0, negatives), column[targets])
    wanted, loss = units.index_select(0, targets), rivals.new_zeros(())
    for ahead, weight in enumerate(LOOK_AHEAD):
        same_sequence = positions.roll(-ahead) == positions + ahead
        positive = (queries * wanted.roll(-ahead, 0)).sum(1)
        loss = loss + weight * (softplus(rivals - positive) * same_sequence).mean()
    return loss


def sibling_loss(queries: Tensor, units: Tensor, targets: Tensor, leaves: Tensor) -> Tensor:
    """Cross-entropy of the target among those of `units` in its leaf.

    leaves: [units], sorted. They and the targets are on the CPU, which lists the siblings.
    """
    first, end = (torch.searchsorted(leaves, leaves[targets], right=side) for side in (False, True))
    indices = *runs(first, end - first), targets
    rows, siblings, targets = (upload(index, units.device) for index in indices)
    log_probs = row_log_softmax(pair_dots(queries, units, rows, siblings), rows, len(targets))
    return -(log_probs * (siblings == targets.index_select(0, rows))).sum() / len(targets)
