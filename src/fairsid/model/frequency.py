"""FSGR's Hierarchical Frequency Calibration, applied when decoding."""

from typing import Literal

import torch
from torch import Tensor

from fairsid.model.network import GenerativeModel

Frequencies = Literal["item", "prefix", "token"]


def frequency_penalty(model: GenerativeModel, kind: Frequencies) -> Tensor:
    """[items] what strength 1 subtracts from each item's score.

    `item` is `log(f + 1)` of the item's training events. The others sum `l / L * log(f + 1)` over
    the generated levels, with f the events of the item's token: anywhere at its level (`token`,
    as in the paper), or under its prefix only (`prefix`).
    """
    counts, levels = model.items.counts.float(), model.tree.levels
    if kind == "item":
        return counts.log1p()
    penalty = torch.zeros_like(counts)
    for depth, level in enumerate(levels, 1):
        group = level.node_of if kind == "prefix" else level.token[level.node_of]
        penalty += depth / len(levels) * group.bincount(counts)[group].log1p()
    return penalty
