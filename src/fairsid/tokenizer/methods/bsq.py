"""What FSGR's Balanced Semantic Quantization adds to an RQ-VAE: transport and re-anchoring."""

import os

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fairsid.tokenizer.residual import squared_distances

# Both are relative to the mean squared distance from a residual to its nearest codeword.
PLAN_ENTROPY, TEMPERATURE = 0.05, 0.05
MAX_EXPONENT = 40  # So that the kernel and its scales fit single precision.


def transport_plan(costs: Tensor) -> Tensor:
    """[samples, codewords] Sinkhorn plan with uniform marginals, each row scaled to sum to 1."""
    # POT would start each of these that is installed, and JAX then takes most of the GPU's memory.
    for library in ("JAX", "TENSORFLOW", "CUPY"):
        os.environ.setdefault(f"POT_BACKEND_DISABLE_{library}", "1")
    import ot

    # Shifting a row or a column changes no plan, and keeps a 1 in each of the kernel's.
    costs = costs.detach() - costs.detach().amin(1, keepdim=True)
    costs = costs.sub_(costs.amin(0)).clamp_(max=MAX_EXPONENT * PLAN_ENTROPY)
    samples, codewords = (costs.new_full((size,), 1 / size) for size in costs.shape)
    plan = ot.sinkhorn(
        samples, codewords, costs, PLAN_ENTROPY, numItermax=50, stopThr=1e-4, warn=False
    )
    return plan.div_(plan.sum(1, keepdim=True))


def transport_loss(costs: Tensor) -> Tensor:
    """KL(plan || softmax(-costs / temperature)), the plan held constant and less its entropy."""
    costs = _relative(costs)
    return cross_entropy(costs * (-1 / TEMPERATURE), transport_plan(costs))


@torch.no_grad()
def reanchor(codebook: Tensor, residuals: Tensor, usage: Tensor) -> None:
    """Move unused codewords onto samples: half in empty regions, the rest in crowded ones."""
    unused = (usage < 1).nonzero()[: len(residuals), 0]
    if not len(unused):
        return
    costs = _relative(squared_distances(residuals, codebook))
    stranded = (transport_plan(costs) * costs).sum(1).topk(len(unused) // 2).indices
    crowding = (usage[costs.argmin(1)] + 1e-6).index_fill(0, stranded, 0)
    crowded = crowding.multinomial(len(unused) - len(stranded))
    codebook[unused] = residuals[torch.cat([stranded, crowded])]


def _relative(costs: Tensor) -> Tensor:
    costs_seen = costs.detach()
    # The floor matters once codewords sit on the samples, as in a tiny catalogue.
    return costs / (costs_seen.amin(1).mean() + 0.01 * costs_seen.mean() + 1e-9)
