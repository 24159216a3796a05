"""FSGR's Hierarchical Frequency Calibration: how much popularity is taken off a score."""

from typing import Literal

import torch
from pydantic import BaseModel
from torch import Tensor

from fairsid.model.network import GenerativeModel

Frequencies = Literal["item", "recent", "prefix", "token"]
Schedule = Literal["rising", "falling", "flat"]


class Correction(BaseModel, frozen=True):
    """`strength * tau * log(f + 1)`, with f a count of events.

    With tau 1, `item` counts the item's so far, and `recent` its recent ones. The others add up
    over the L generated levels, and count the token's training events: anywhere at its level
    (`token`), or under its `prefix` only.
    At level l, tau is l / L (`rising`), (L - l + 1) / L (`falling`), or their mean (`flat`).
    """

    frequencies: Frequencies = "item"
    schedule: Schedule = "rising"
    strength: float = 0

    @property
    def by_token(self) -> bool:
        return self.frequencies in ("prefix", "token")

    def at(self, strength: float) -> "Correction":
        return self.model_copy(update={"strength": strength})

    def of_items(self, counts: Tensor, recent: Tensor) -> Tensor:
        """[items] the part that belongs to the item itself."""
        events = recent if self.frequencies == "recent" else counts
        return self.strength * (not self.by_token) * events.float().log1p()

    def of_nodes(self, model: GenerativeModel) -> list[Tensor]:
        """For each level, [nodes] the part that belongs to the node's token."""
        levels, parts = model.tree.levels, []
        for depth, level in enumerate(levels, 1):
            rising, falling = depth / len(levels), (len(levels) - depth + 1) / len(levels)
            tau = {"rising": rising, "falling": falling, "flat": (rising + falling) / 2}
            events = level.total(model.items.counts.float())
            if self.frequencies == "token":
                totals = events.new_zeros(level.children.shape[1])
                events = totals.index_add_(0, level.token, events)[level.token]
            scale = self.strength * self.by_token * tau[self.schedule]
            parts.append(scale * events.log1p())
        return parts

    def of_paths(self, model: GenerativeModel) -> Tensor:
        """[items] the part that belongs to the item's tokens."""
        paths = zip(self.of_nodes(model), model.tree.levels, strict=True)
        return torch.stack([part[level.node_of] for part, level in paths]).sum(0)

    def token_offsets(self, model: GenerativeModel) -> list[Tensor]:
        """The model's offsets to token logits, with the correction added, for training."""
        parts = zip(model.offsets, self.of_nodes(model), model.tree.levels, strict=True)
        return [torch.add(offsets, part[level.children]) for offsets, part, level in parts]
