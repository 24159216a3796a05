"""Fit a tokenizer by one of three methods."""

import logging
import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from fairsid.errors import FairsidError
from fairsid.settings import Settings
from fairsid.tokenizer.autoencoder import fit_autoencoder
from fairsid.tokenizer.kmeans import fit_kmeans
from fairsid.tokenizer.tokenizer import Tokenizer, whiten
from fairsid.tokenizer.whitening import fit_whitening

ITEMS_PER_CODEWORD = 32
MIN_COVERAGE = 0.25
MAX_FITTED_ITEMS = 200_000

logger = logging.getLogger(__name__)


class TokenizeSettings(Settings):
    method: Literal["bsq", "rq_vae", "rq_kmeans"] = Field(
        "bsq", description="bsq (balanced, from FSGR), rq_vae (plain) or rq_kmeans."
    )
    levels: int = Field(3, ge=1, le=8, description="Tokens in a Semantic ID.")
    codewords: int | None = Field(
        None, ge=2, le=1024, description="Codewords a level. null: from the catalogue, up to 256."
    )
    dimensions: int = Field(256, ge=2, description="Dimensions that whitening keeps.")
    steps: int = Field(400, ge=1, description="Training steps of bsq and rq_vae.")
    transport_weight: float = Field(
        0.1, ge=0, description="Weight of bsq's optimal-transport loss, once warmed up."
    )


def fit_tokenizer(raw: Tensor, settings: TokenizeSettings, device: torch.device) -> Tokenizer:
    """raw: [items, raw dimensions] vectors of the items that have training events."""
    raw = raw[:MAX_FITTED_ITEMS]  # Items are in a shuffled order.
    mean, whitening = fit_whitening(raw, settings.dimensions)
    vectors = whiten(raw, mean, whitening).to(device)
    size = settings.codewords or codebook_size(len(raw))
    if settings.method == "rq_kmeans":
        weights = fit_kmeans(vectors, settings.levels, size)
    else:
        transport = settings.transport_weight if settings.method == "bsq" else None
        weights = fit_autoencoder(vectors, settings.levels, size, settings.steps, transport)

    identity = torch.arange(size).repeat(settings.levels, 1)
    hidden, latent, codebooks = (weight.detach().cpu() for weight in weights)
    moves = identity[1:, :, None].repeat(1, 1, size)
    tokenizer = Tokenizer(mean, whitening, hidden, latent, codebooks, identity, moves)
    _check_coverage(tokenizer, vectors.cpu())
    return tokenizer


def codebook_size(items: int) -> int:
    return min(256, 2 ** max(1, round(math.log2(items / ITEMS_PER_CODEWORD))))


def _check_coverage(tokenizer: Tokenizer, vectors: Tensor) -> None:
    levels, size, _ = tokenizer.codebooks.shape
    used = [len(column.unique()) for column in tokenizer.residuals(vectors)[0].T]
    logger.info("Semantic IDs have %d levels of %d codewords; in use: %s.", levels, size, used)
    distinct = len(vectors.unique(dim=0))
    # With few distinct items, the first level may rightly leave the others nothing to tell.
    for level, count in enumerate(used if distinct > 4 * size else used[:1], 1):
        if count < MIN_COVERAGE * min(size, distinct):
            raise FairsidError(
                f"The codebook collapsed: level {level} uses {count} of {size} codewords, so items "
                "cannot be told apart by their IDs.\n"
                "Use tokenize.method=bsq, raise tokenize.steps, or lower tokenize.codewords."
            )
