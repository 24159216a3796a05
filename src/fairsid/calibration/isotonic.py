"""The Isotonic Layer: a monotone, piecewise-linear, differentiable map of a logit."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, pad, softplus

UNIT_SLOPE = math.log(math.e - 1)  # softplus makes this 1.


class IsotonicLayer(nn.Module):
    """`y = lower + sum_i w_i * clamp(x - lower - i * step, 0, step) + b`, with every `w_i >= 0`.

    It starts as the identity, and continues with slope 1 outside [lower, upper]. Each context
    feature adds offsets to `w` and `b`; a feature's value -1 (unseen) adds none.

    contexts: how many values each context feature has.
    """

    def __init__(
        self,
        contexts: Sequence[int] = (),
        lower: float = -17.0,
        upper: float = 8.0,
        step: float = 0.05,
    ) -> None:
        super().__init__()
        self.lower, self.step, self.buckets = lower, step, round((upper - lower) / step)
        self.slopes = nn.Parameter(torch.full((self.buckets,), UNIT_SLOPE))
        self.bias = nn.Parameter(torch.zeros(()))
        # A row for each value: offsets to the slopes, then to the bias.
        self.offsets = nn.ParameterList(torch.zeros(size, self.buckets + 1) for size in contexts)

    def forward(self, logits: Tensor, contexts: Tensor | None = None) -> Tensor:
        """logits: [rows]. contexts: [rows, features] values. Returns logits [rows]."""
        curves = torch.cat([self.slopes, self.bias[None]])[None]
        curve_of = torch.zeros_like(logits, dtype=torch.int64)
        if contexts is not None:
            # One curve for each combination of values that occurs.
            for values, table in zip(contexts.T, self.offsets, strict=True):
                choices = len(table) + 1
                keys, curve_of = (curve_of * choices + values + 1).unique(return_inverse=True)
                offsets = embedding(keys % choices, pad(table, (0, 0, 1, 0)))
                curves = embedding(keys // choices, curves) + offsets
        rises = softplus(curves[:, :-1]) * self.step
        heights = pad(rises.cumsum(1), (1, 0)) + curves[:, -1:] + self.lower

        place = (logits - self.lower) / self.step
        inside = place.clamp(0, self.buckets)
        bucket = inside.detach().long().clamp(0, self.buckets - 1)
        knot = curve_of * (self.buckets + 1) + bucket
        left, right = (heights.flatten().index_select(0, index) for index in (knot, knot + 1))
        return left + (right - left) * (inside - bucket) + (place - inside) * self.step
