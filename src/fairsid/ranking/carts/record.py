"""What a snapshot holds about carts. It names no user and no single basket."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch

from fairsid.data.counts.activity import Neighbours
from fairsid.ragged import Array
from fairsid.tensor_files import load_tensors, save_tensors

Weights = dict[str, float]  # By feature. That of "bias" is added as it is.


@dataclass(frozen=True)
class BasketCounts:
    """Recent baskets, and small ones, weigh more."""

    pairs: Neighbours  # Baskets that hold both items.
    totals: Array  # [items] baskets that hold the item.


@dataclass(frozen=True)
class Carts:
    counts: BasketCounts
    centre: Array  # The mean of the items' vectors.
    weights: list[Weights]  # For a cart with no history, and with one.
    means: Weights  # Of each feature among candidates.

    def save(self, path: Path) -> None:
        arrays = vars(self.counts.pairs) | {"totals": self.counts.totals, "centre": self.centre}
        names = "items", "weights", "lengths", "totals", "centre"
        tensors = {name: torch.tensor(arrays[name]) for name in names}
        save_tensors(path, tensors, weights=self.weights, means=self.means)

    @classmethod
    def load(cls, path: Path) -> Self:
        tensors, facts = load_tensors(path)
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        totals, centre = arrays.pop("totals"), arrays.pop("centre")
        return cls(BasketCounts(Neighbours(**arrays), totals), centre, **facts)
