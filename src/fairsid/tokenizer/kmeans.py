"""RQ-KMeans: k-means on the vectors, then on what each level leaves."""

import torch
from torch import Tensor

from fairsid.tokenizer.tokenizer import squared_distances

ITERATIONS = 25
SAMPLES_PER_CODEWORD = 256


def fit_kmeans(vectors: Tensor, levels: int, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Two encoder layers that change nothing, and the codebooks."""
    residuals = vectors[torch.randperm(len(vectors))[: SAMPLES_PER_CODEWORD * size]]
    codebooks = []
    for _ in range(levels):
        centres = residuals[torch.randperm(max(size, len(residuals)))[:size] % len(residuals)]
        for _ in range(ITERATIONS):
            nearest = squared_distances(residuals, centres).argmin(1)
            members = nearest.bincount(minlength=size)[:, None]
            sums = torch.zeros_like(centres).index_add(0, nearest, residuals)
            centres = torch.where(members > 0, sums / members, centres)
        codebooks.append(centres)
        residuals = residuals - centres[squared_distances(residuals, centres).argmin(1)]
    # silu(x) - silu(-x) is x, so every tokenizer is stored and run the same way.
    both_signs = torch.cat([sign * torch.eye(vectors.shape[1]) for sign in (1, -1)])
    return both_signs, both_signs.T / vectors.shape[1] ** 0.5, torch.stack(codebooks)
