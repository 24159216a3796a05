"""Choose what describes the items: the user's vectors, their text, or else co-occurrence."""

import logging
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from fairsid.data.counts.cooccurrence import chosen_near
from fairsid.data.dataset import Dataset, content_hash
from fairsid.errors import InputError
from fairsid.hardware import reproducible
from fairsid.shards.work import Spread
from fairsid.tokenizer.text import DEFAULTS, EmbedSettings, text_vectors
from fairsid.tokenizer.vectors import FROM_LOG, FROM_TEXT, ItemVectors

COOCCURRENCE_DIMENSIONS = 64
POWER_ITERATIONS = 8
# Descriptions must tell this share of the trained items apart, or IDs would mostly collide.
MIN_DISTINCT_SHARE = 0.2

logger = logging.getLogger(__name__)


def embed_items(
    dataset: Dataset,
    settings: EmbedSettings,
    cache: Path,
    device: torch.device,
    inherited: ItemVectors | None = None,
    spread: Spread = map,
) -> ItemVectors:
    """inherited: an earlier model's co-occurrence vectors for these items, 0 where it has none."""
    items, trained = dataset.items, dataset.facts.trained_items

    def together() -> sparse.csr_array:
        return chosen_near(dataset.first_events, len(items))

    if "vector" in items.column_names:
        vectors = ItemVectors.given(items["vector"])
    elif len(pc.unique(items["text"][:trained])) > max(1, MIN_DISTINCT_SHARE * trained):
        vectors = text_vectors(items["text"], settings, cache, device, spread)
    elif inherited:  # Factorizing again would give another space.
        vectors = ItemVectors(inherited.values.clone(), inherited.space)
    else:
        logger.info("Too little text tells items apart, so their vectors come from co-occurrence.")
        known = _factorize(together()[:trained, :trained])
        space = f"{FROM_LOG}{content_hash(known.numpy())}"
        vectors = ItemVectors.of_some(np.arange(len(items)) < trained, known, space)

    if not vectors.space.startswith(FROM_TEXT) and settings not in DEFAULTS:
        raise InputError("The embed settings have no effect, as no text is encoded. Reset them.")

    # An item with no description takes the mean of those it is chosen with.
    if not (described := vectors.values.any(1).numpy()).all():
        neighbours = together()[~described][:, described]
        totals = np.maximum(neighbours.sum(axis=1), 1e-9)[:, None]
        means = neighbours @ vectors.values[described].numpy() / totals
        vectors.values[~described] = torch.tensor(means, dtype=torch.float32)
    return vectors


def _factorize(together: sparse.csr_array) -> Tensor:
    """The leading directions of the degree-normalised matrix, by subspace iteration."""
    scale = sparse.diags_array((1 + together.sum(axis=1)) ** -0.5)
    matrix = (scale @ together @ scale).astype(np.float32)
    with reproducible(0):
        basis = torch.randn(matrix.shape[0], min(COOCCURRENCE_DIMENSIONS, matrix.shape[0]))
    for _ in range(POWER_ITERATIONS):
        # Adding the identity favours "chosen together" over "never chosen together".
        basis = torch.linalg.qr(basis + torch.tensor(matrix @ basis.numpy())).Q
    return normalize(torch.tensor(matrix @ basis.numpy()))
