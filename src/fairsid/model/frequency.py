"""FSGR's Hierarchical Frequency Calibration: how much popularity is taken off a score."""

from typing import Literal

import torch
from pydantic import BaseModel
from torch import Tensor

from fairsid.model.network import GenerativeModel

Frequencies = Literal["item", "prefix", "token"]
Schedule = Literal["rising", "falling", "flat"]


class Correction(BaseModel, frozen=True):
    """`strength * tau * log(f + 1)`, with f a count of training events.

    `item` counts the item's, with tau 1. The others add up over the L generated levels, and count
    the token's: anywhere at its level (`token`, as in the paper), or under its prefix only.
    At level l, tau is l / L (`rising`), (L - l + 1) / L (`falling`), or their mean (`flat`).
    """

    frequencies: Frequencies = "item"
    schedule: Schedule = "rising"
    strength: float = 0

    def at(self, strength: float) -> "Correction":
        return self.model_copy(update={"strength": strength})

    def of_items(self, model: GenerativeModel) -> Tensor:
        """[items] the part that belongs to the item itself."""
        return self.strength * (self.frequencies == "item") * model.items.counts.float().log1p()

    def of_nodes(self, model: GenerativeModel) -> list[Tensor]:
        """For each level, [nodes] the part that belongs to the node's token."""
        levels, parts = model.tree.levels, []
        for depth, level in enumerate(levels, 1):
            rising, falling = depth / len(levels), (len(levels) - depth + 1) / len(levels)
            tau = {"rising": rising, "falling": falling, "flat": (rising + falling) / 2}
            events = level.total(model.items.counts.float())
            if self.frequencies == "token":
                events = level.token.bincount(events)[level.token]
            scale = self.strength * (self.frequencies != "item") * tau[self.schedule]
            parts.append(scale * events.log1p())
        return parts

    def total(self, model: GenerativeModel) -> Tensor:
        """[items]"""
        paths = zip(self.of_nodes(model), model.tree.levels, strict=True)
        return sum((part[level.node_of] for part, level in paths), self.of_items(model))

    def token_offsets(self, model: GenerativeModel) -> list[Tensor]:
        """The model's offsets to token logits, with the correction added, for training."""
        parts = zip(model.offsets, self.of_nodes(model), model.tree.levels, strict=True)
        return [torch.add(offsets, part[level.children]) for offsets, part, level in parts]
