"""What a snapshot holds about carts. It names no user and no single basket."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from fairsid.data.counts.activity import Neighbours
from fairsid.ragged import Array
from fairsid.ranking.features.pairs import Columns
from fairsid.tensor_files import load_tensors, save_tensors


@dataclass(frozen=True)
class BasketCounts:
    """Recent baskets, and small ones, weigh more."""

    pairs: Neighbours  # Baskets that hold both items.
    totals: Array  # [items] baskets that hold the item.


@dataclass(frozen=True)
class CartModel:
    """A linear term and one hidden layer, which may have no units."""

    features: list[str]
    mean: Array  # [features]
    scale: Array
    linear: Array
    hidden: Array  # [features + 1, units] the biases last.
    output: Array  # [units + 1] likewise.

    def scaled(self, columns: Columns, at: Array | slice) -> Array:
        """[pairs, features] where 0 is an average candidate's."""
        return (
            np.array([columns[name][at] for name in self.features], "f").T - self.mean
        ) / self.scale

    def logits(self, scaled: Array) -> Array:
        units = np.maximum(scaled @ self.hidden[:-1] + self.hidden[-1], 0)
        return scaled @ self.linear + units @ self.output[:-1] + self.output[-1]


@dataclass(frozen=True)
class Carts:
    counts: BasketCounts
    centre: Array  # The mean of the items' vectors.
    # For a cart without a history and with one: where a snapshot lacks users, then where it has.
    models: list[CartModel]

    def save(self, path: Path) -> None:
        arrays = {"totals": self.counts.totals, "centre": self.centre}
        for name, record in [("pairs", self.counts.pairs), *enumerate(self.models)]:
            arrays |= {f"{name}.{part}": getattr(record, part) for part in _arrays(record)}
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        save_tensors(path, tensors, features=[model.features for model in self.models])

    @classmethod
    def load(cls, path: Path) -> Self:
        tensors, facts = load_tensors(path)

        def parts(kind: Any, name: object) -> list[Array]:
            return [tensors[f"{name}.{part}"].numpy() for part in _arrays(kind)]

        counts = BasketCounts(Neighbours(*parts(Neighbours, "pairs")), tensors["totals"].numpy())
        models = [
            CartModel(names, *parts(CartModel, n)) for n, names in enumerate(facts["features"])
        ]
        return cls(counts, tensors["centre"].numpy(), models)


def _arrays(record: Any) -> list[str]:
    return [part.name for part in fields(record) if part.name != "features"]
