"""Batched beam search over the trie, with no loop over requests or beams."""

import torch
from torch import Tensor

from fairsid.model.generator import Generator

# Above the last level a third of the width is enough, and each node there costs a softmax.
MIN_UPPER = 32


def closed_children(generator: Generator, admitted: Tensor) -> list[Tensor]:
    """By level, [parents, tokens] -inf where no item is admitted, else 0. admitted: [items]."""
    counts = admitted[generator.trained].float()
    return [
        torch.where(level.total(counts)[level.children] > 0, 0, -torch.inf)
        for level in generator.tree.levels
    ]


@torch.no_grad()
def beam_search(
    generator: Generator, states: Tensor, width: int, closed: list[Tensor] | None = None
) -> tuple[Tensor, Tensor]:
    """Each item under a request's `width` likeliest prefixes: its request, and itself."""
    tree, rows = generator.tree, torch.arange(len(states), device=states.device)[:, None]
    contexts = states[:, None]  # [requests, beams, width]
    nodes, log_probs = torch.zeros_like(rows), states.new_zeros(len(states), 1)
    for depth, level in enumerate(tree.levels):
        step = generator.token_log_probs(contexts, depth, nodes).add_(log_probs[..., None])
        if closed:
            step += closed[depth][nodes]
        wanted = width if level is tree.levels[-1] else max(min(width, MIN_UPPER), width // 3)
        log_probs, kept = step.flatten(1).topk(min(wanted, len(level.size), step[0].numel()))
        beams, tokens = kept // step.shape[-1], kept % step.shape[-1]
        nodes = level.children[nodes.gather(1, beams), tokens].clamp_(min=0)
        if level is not tree.levels[-1]:
            contexts = generator.model.head.extend(contexts[rows, beams], depth, tokens)
    alive = (log_probs > -torch.inf).nonzero(as_tuple=True)
    beam, members = tree.items_under(nodes[alive])
    return alive[0][beam], generator.trained[members]
