"""A small causal transformer over packed sequences."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad, scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

from fairsid.hardware import upload


class ByteDropout(nn.Dropout):
    """Dropout that draws one random byte per value. On a CPU, drawing floats dominates a step."""

    def __init__(self, rate: float) -> None:
        super().__init__(rate)
        self.threshold = round(rate * 256)

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.threshold):
            return values
        words = values.new_empty(-(-values.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        kept = words.view(torch.uint8)[: values.numel()].view(values.shape) >= self.threshold
        return values * kept.to(values.dtype).mul_(256 / (256 - self.threshold))


def _plain_attention(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    """The fused kernels' gradients are three times as slow on a CPU, and unrepeatable on a GPU."""
    queries, keys, values, biases = (part.flatten(0, 1) for part in (query, key, value, bias))
    logits = torch.baddbmm(biases, queries, keys.mT, alpha=query.shape[-1] ** -0.5)
    return (logits.softmax(-1) @ values).view(query.shape)


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention_in, self.attention_out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed_in, self.feed_out = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.dropout = ByteDropout(dropout)

    def forward(self, hidden: Tensor, bias: Tensor, wanted: Tensor | None) -> Tensor:
        """hidden: [blocks, span, width]. bias: [blocks, heads, span, keys]."""
        projected = self.attention_in(self.attention_norm(hidden))
        query, key, value = (
            projected.view(*hidden.shape[:2], 3, self.heads, -1).permute(2, 0, 3, 1, 4).unbind()
        )
        if len(hidden) > 1:
            key, value = (torch.cat([part.roll(1, 0), part], 2) for part in (key, value))
        attend = _plain_attention if self.training else scaled_dot_product_attention
        attended = attend(query, key, value, bias.to(query.dtype)).transpose(1, 2).flatten(2)
        if wanted is not None:
            hidden, attended = (x.flatten(0, 1).index_select(0, wanted) for x in (hidden, attended))
        hidden = hidden + self.dropout(self.attention_out(attended))
        return hidden + self.dropout(self.feed_out(gelu(self.feed_in(self.feed_norm(hidden)))))


class CausalTransformer(nn.Module):
    """Sequences lie end to end and are cut into blocks of `span` positions.

    No sequence is longer than a block, so attending to a block and the one before it is enough.
    Order comes from a penalty on distance (ALiBi), so the newest item always looks the same.
    """

    lora_targets = ("attention_in", "attention_out")

    def __init__(self, width: int, layers: int, heads: int, dropout: float, span: int) -> None:
        super().__init__()
        self.span, self.recomputes = span, False
        self.input_norm, self.output_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = ByteDropout(dropout)
        self.blocks = nn.ModuleList(Block(width, heads, dropout) for _ in range(layers))
        distance = torch.arange(span)[:, None] + span - torch.arange(2 * span)
        self.slopes = torch.logspace(-1, -4, heads, base=2)
        penalty = (-self.slopes[:, None, None] * distance).masked_fill(distance < 0, -torch.inf)
        self.distance = nn.Buffer(distance, persistent=False)
        self.penalty = nn.Buffer(penalty, persistent=False)

    def recompute_activations(self) -> None:
        self.recomputes = True

    def forward(self, inputs: Tensor, positions: Tensor, wanted: Tensor | None = None) -> Tensor:
        """inputs: [length, width].

        positions: [length] on the CPU, from 0 in each sequence, below `span`.
        wanted: the rows whose states to return, by default all.
        """
        length, span = len(inputs), min(self.span, len(inputs))
        positions = upload(positions, inputs.device)
        if spare := -length % span:
            inputs, positions = pad(inputs, (0, 0, 0, spare)), pad(positions, (0, spare))
        # A lone block has none before it.
        keys = slice(self.span, self.span + span) if length == span else slice(None)
        distance, penalty = self.distance[:span, keys], self.penalty[:, :span, keys]
        bias = torch.where(distance > positions.view(-1, 1, span, 1), -torch.inf, penalty)
        hidden = self.dropout(self.input_norm(inputs.view(-1, span, inputs.shape[1])))
        for depth, block in enumerate(self.blocks, 1):
            given = hidden, bias, wanted if depth == len(self.blocks) else None
            recomputed = self.recomputes and self.training
            hidden = checkpoint(block, *given, use_reentrant=False) if recomputed else block(*given)
        states = self.output_norm(hidden)
        return states.flatten(0, 1)[:length] if wanted is None else states
