"""The ID head: from a user's state and the tokens so far, to the next token."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize

from fairsid.tokenizer.tree import Level

# Every logit is a cosine over this. Bounded logits overfit less than free dot products.
TEMPERATURE = 0.07


class IdHead(nn.Module):
    """A context is the user's state plus the embeddings of the tokens generated so far."""

    def __init__(self, width: int, generated: int, tokens: int) -> None:
        super().__init__()
        self.steps = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
            for _ in range(generated)
        )
        self.prefixes = nn.Parameter(torch.randn(generated - 1, tokens, width) * 0.02)
        self.outputs = nn.Parameter(torch.randn(generated, tokens, width) * 0.02)

    def extend(self, contexts: Tensor, level: int, tokens: Tensor) -> Tensor:
        return contexts + embedding(tokens, self.prefixes[level])

    def queries(self, contexts: Tensor, level: int) -> Tensor:
        return contexts + self.steps[level](contexts)


def token_logits(queries: Tensor, units: Tensor) -> Tensor:
    """[..., tokens]. units: the tokens' outputs, at length 1."""
    return ((normalize(queries, dim=-1) / TEMPERATURE) @ units.T).float()


def token_log_probs(queries: Tensor, units: Tensor, offsets: Tensor) -> Tensor:
    """offsets: -inf for invalid tokens."""
    return (token_logits(queries, units) + offsets).log_softmax(-1)


def token_offsets(level: Level, origins: Tensor) -> Tensor:
    """[parents, tokens]: -inf if no item has the prefix, else -log of its codeword's valid pieces.

    Pieces start as copies, so with this offset a split keeps each codeword's total probability.
    """
    valid = (level.children >= 0).float()
    origin = origins.clamp(min=0).expand_as(valid)
    pieces = torch.zeros_like(valid).scatter_add(1, origin, valid).gather(1, origin)
    return torch.where(valid > 0, -pieces.log(), -torch.inf)
