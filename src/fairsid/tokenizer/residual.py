"""Residual quantization, which the methods share."""

import torch
from torch import Tensor


def squared_distances(points: Tensor, codewords: Tensor) -> Tensor:
    squares = torch.addmm(codewords.square().sum(1), points, codewords.T, alpha=-2)
    return squares.add_(points.square().sum(1, keepdim=True)).relu_()


def quantize(latents: Tensor, codebooks: Tensor) -> tuple[Tensor, Tensor]:
    """Each level takes the nearest codeword and passes on what is left."""
    codewords, residuals = [], [latents]
    for codebook in codebooks.detach():
        codewords.append(squared_distances(residuals[-1].detach(), codebook).argmin(1))
        residuals.append(residuals[-1] - codebook[codewords[-1]])
    return torch.stack(codewords, 1), torch.stack(residuals[:-1], 1)
