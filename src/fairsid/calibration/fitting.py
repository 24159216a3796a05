"""Fit an Isotonic Layer to a frozen score: the most probable curves given the outcomes."""

import math

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from fairsid.calibration.isotonic import UNIT_SLOPE, IsotonicLayer

# Prior deviations of a curve's height, of its overall slope, and of each bucket's own slope.
SHARED_PRIOR = 2.0, 1.0, 1.0
CONTEXT_PRIOR = 0.5, 0.3, 0.5
ITERATIONS = 150


def fit_layer(
    layer: IsotonicLayer, logits: Tensor, contexts: Tensor, labels: Tensor, shrinkage: float
) -> None:
    """The prior is a straight curve through the base rate, the same in every context.

    So thin data gives Platt scaling, and a thin context gives the shared curve.
    """
    rate = (float(labels.sum()) + 0.5) / (len(labels) + 1)
    below_mean = ((logits.mean() - layer.lower) / layer.step - torch.arange(layer.buckets)).clamp(
        0, 1
    )
    shared = logits.new_zeros(1, layer.buckets + 2, requires_grad=True)
    tables = [
        logits.new_zeros(len(table), layer.buckets + 2, requires_grad=True)
        for table in layer.offsets
    ]
    optimizer = torch.optim.LBFGS(
        [shared, *tables], max_iter=ITERATIONS, history_size=20, line_search_fn="strong_wolfe"
    )

    def weights() -> dict[str, Tensor]:
        """Curves turn about the mean logit. About `lower`, each slope would move all heights."""

        def height(slopes: Tensor) -> Tensor:
            return layer.lower + layer.step * softplus(slopes) @ below_mean.to(slopes)

        level, slopes = _curves(shared, SHARED_PRIOR, 1)
        slopes = slopes[0] + UNIT_SLOPE
        named = {"slopes": slopes, "bias": level[0] + math.log(rate / (1 - rate)) - height(slopes)}
        for index, table in enumerate(tables):
            level, offsets = _curves(table, CONTEXT_PRIOR, shrinkage)
            bias = level + height(slopes) - height(slopes + offsets)
            named[f"offsets.{index}"] = torch.cat([offsets, bias[:, None]], 1)
        return named

    def loss() -> Tensor:
        optimizer.zero_grad()
        predicted = functional_call(layer, weights(), (logits, contexts))
        value = binary_cross_entropy_with_logits(predicted, labels, reduction="sum")
        value = value + sum(draws.square().sum() for draws in (shared, *tables)) / 2
        value.backward()
        return value.detach()

    optimizer.step(loss)
    layer.load_state_dict(weights())


def _curves(
    draws: Tensor, prior: tuple[float, float, float], shrinkage: float
) -> tuple[Tensor, Tensor]:
    """Heights [curves] and slopes [curves, buckets] from draws with a standard normal prior."""
    height, slope, wiggle = (deviation / shrinkage**0.5 for deviation in prior)
    return height * draws[:, 0], slope * draws[:, 1:2] + wiggle * draws[:, 2:]
