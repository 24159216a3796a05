"""Give every direction of the item vectors the same variance."""

import torch
from torch import Tensor

# Added to each variance, relative to their mean, so that noise is not blown up.
SHRINKAGE = 0.05


def fit_whitening(raw: Tensor, dimensions: int) -> tuple[Tensor, Tensor]:
    """The mean [raw dimensions] and a projection on the leading principal directions."""
    known = raw[raw.any(1)].double()
    mean = known.sum(0) / max(1, len(known))
    variances, directions = torch.linalg.eigh((known - mean).T @ (known - mean))
    variances, directions = variances[-dimensions:].relu(), directions[:, -dimensions:]
    scale = (variances + SHRINKAGE * variances.mean() + 1e-12).rsqrt()
    return mean.float(), (directions * scale / scale.max()).float()
