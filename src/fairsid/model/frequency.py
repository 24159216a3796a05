"""FSGR's Hierarchical Frequency Calibration, applied when decoding."""

from typing import Literal

import torch
from torch import Tensor

from fairsid.model.network import GenerativeModel

Frequencies = Literal["item", "prefix", "token"]


def frequency_terms(model: GenerativeModel, kind: Frequencies) -> tuple[list[Tensor], Tensor]:
    """What to subtract at strength 1: from each generated level's logits, and from item scores.

    `token` is the paper's: `l / L * log(f + 1)`, with f a token's training events anywhere at its
    level. `prefix` counts them under the prefix only. `item` takes `log(f + 1)` of the item itself.
    """
    counts = model.items.counts.float()
    terms = [torch.zeros_like(offsets) for offsets in model.offsets]
    if kind == "item":
        return terms, counts.log1p()
    for depth, (level, term) in enumerate(zip(model.tree.levels, terms, strict=True), 1):
        term[level.parent, level.token] = level.total(counts)
        if kind == "token":
            term[:] = term.sum(0)
        term.log1p_().mul_(depth / len(terms))
    return terms, torch.zeros_like(counts)
