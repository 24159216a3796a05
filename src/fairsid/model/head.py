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

    def token_log_probs(
        self, contexts: Tensor, level: int, offsets: Tensor, units: Tensor | None = None
    ) -> Tensor:
        """[..., tokens]. `offsets` is added to the logits, and is -inf for invalid tokens.

        units: `outputs` at length 1, if the caller keeps them.
        """
        queries = normalize(contexts + self.steps[level](contexts), dim=-1) / TEMPERATURE
        logits = queries @ (normalize(self.outputs[level]) if units is None else units[level]).T
        return (logits.float() + offsets).log_softmax(-1)


def token_offsets(level: Level, origins: Tensor) -> Tensor:
    """[parents, tokens]: -inf if no item has the prefix, else -log of its codeword's valid pieces.

    Pieces start as copies, so with this offset a split keeps each codeword's total probability.
    """
    valid = (level.children >= 0).float()
    origin = origins.clamp(min=0).expand_as(valid)
    pieces = torch.zeros_like(valid).scatter_add(1, origin, valid).gather(1, origin)
    return torch.where(valid > 0, -pieces.log(), -torch.inf)
