"""RQ-KMeans: k-means on the vectors, then on what each level leaves."""

import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from fairsid.tensor_files import TensorRecord
from fairsid.tokenizer.methods import TokenizeSettings
from fairsid.tokenizer.residual import quantize, squared_distances

ITERATIONS = 25
SAMPLES_PER_CODEWORD = 256


@dataclass(frozen=True)
class Quantizer(TensorRecord):
    codebooks: Tensor

    def quantize(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        return quantize(vectors, self.codebooks)


def fit(vectors: Tensor, size: int, settings: TokenizeSettings) -> Quantizer:
    from scipy.cluster.vq import kmeans2  # Serving does without SciPy.

    residuals = vectors.cpu()[torch.randperm(len(vectors))[: SAMPLES_PER_CODEWORD * size]]
    codebooks = []
    for _ in range(settings.levels):
        seeds = residuals[torch.randperm(max(size, len(residuals)))[:size] % len(residuals)]
        with warnings.catch_warnings(action="ignore"):  # Empty clusters are checked for later.
            centres, _ = kmeans2(residuals.numpy(), seeds.numpy(), ITERATIONS, minit="matrix")
        codebooks.append(codebook := torch.from_numpy(centres))
        residuals = residuals - codebook[squared_distances(residuals, codebook).argmin(1)]
    return Quantizer(torch.stack(codebooks))
