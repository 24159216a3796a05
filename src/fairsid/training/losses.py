"""What the two stages minimise. `units` is the item table, each row scaled to length 1."""

import torch
from torch import Tensor
from torch.nn.functional import nll_loss

from fairsid.model.network import GenerativeModel


def id_loss(model: GenerativeModel, units: Tensor, states: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy of generating the target: its tokens, then the item among its leaf's."""
    contexts, nodes, loss = states, torch.zeros_like(targets), states.new_zeros(())
    for depth, level in enumerate(model.tree.levels):
        log_probs = model.head.token_log_probs(contexts, depth, model.offsets[depth][nodes])
        nodes = level.node_of[targets]
        loss = loss + nll_loss(log_probs, level.token[nodes])
        contexts = model.head.extend(contexts, depth, level.token[nodes])
    rows, items, log_probs = model.head.item_log_probs(contexts, nodes, model.tree, units)
    return loss - (log_probs * (items == targets.index_select(0, rows))).sum() / len(targets)


def dense_loss(queries: Tensor, units: Tensor, targets: Tensor, negatives: int) -> Tensor:
    """Sampled softmax on cosine similarity, with uniform negatives that the batch shares."""
    sampled = torch.randperm(len(units), device=units.device)[:negatives]
    positive = (queries * units.index_select(0, targets)).sum(1)
    logits = queries @ units.index_select(0, sampled).T
    logits = logits.masked_fill(sampled == targets[:, None], -1e4)
    return (torch.logaddexp(logits.float().logsumexp(1), positive) - positive).mean()


class TreeRegularizer:
    """CRAB's pull of sibling tokens toward their mean.

    It is averaged over parents with several children and divided by the level's variance, so it
    neither grows with the tree nor gains from pulling a whole level onto one point.
    """

    def __init__(self, codes: Tensor, tokens: int) -> None:
        self.families: list[tuple[int, Tensor, Tensor]] = []
        for level in range(1, codes.shape[1]):
            children = torch.zeros(tokens, tokens, device=codes.device)
            children[codes[:, level - 1], codes[:, level]] = 1
            several = children[children.sum(1) >= 2]
            if len(several):
                shares = several / several.sum(1, keepdim=True)
                self.families.append((level, shares, codes[:, level].unique()))

    def __call__(self, token_embeddings: Tensor) -> Tensor:
        """token_embeddings: [levels, tokens, width]."""
        loss = token_embeddings.new_zeros(())
        for level, shares, used in self.families:
            embeddings = token_embeddings[level]
            spread = shares @ embeddings.square().sum(1) - (shares @ embeddings).square().sum(1)
            variance = embeddings.detach()[used].var(0, correction=0).sum()
            loss = loss + spread.mean() / (variance + 1e-12) / len(self.families)
        return loss
