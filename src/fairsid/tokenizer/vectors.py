"""One vector for each item, and the space that it lives in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torch import Tensor

from fairsid.tensor_files import load_tensors, save_tensors

FROM_LOG = "log:"  # Starts the name of a space of co-occurrence vectors.


@dataclass(frozen=True)
class ItemVectors:
    values: Tensor  # [items, dimensions], all zero where nothing is known of the item.
    space: str  # Names what made them. Vectors of different spaces cannot be compared.

    def save(self, path: Path) -> None:
        save_tensors(path, {"values": self.values}, space=self.space)

    @classmethod
    def load(cls, path: Path) -> Self:
        tensors, facts = load_tensors(path)
        return cls(tensors["values"], facts["space"])
