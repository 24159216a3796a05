"""One vector for each item, and the space that it lives in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from fairsid.ragged import Array
from fairsid.tensor_files import load_tensors, save_tensors

# A space's name starts with where its vectors come from.
GIVEN, FROM_TEXT, FROM_LOG = "given:", "text:", "log:"
REVISION = "@"  # The name of a space of text ends with this, and a digest of the encoder's weights.


def same_space(first: str, second: str) -> bool:
    """Stored spaces may name no revision. They are taken to have the other's."""
    shorter, longer = sorted((first, second), key=len)
    return shorter in (longer, longer.rpartition(REVISION)[0] or longer)


@dataclass(frozen=True)
class ItemVectors:
    values: Tensor  # [items, dimensions], all zero where nothing is known of the item.
    space: str  # Names what made them. Vectors of different spaces cannot be compared.

    @classmethod
    def of_some(cls, described: Array, known: Tensor, space: str) -> Self:
        """described: [items] bool. known: the vectors of those."""
        if described.all():
            return cls(known, space)
        values = known.new_zeros(len(described), known.shape[1])
        values[described] = known
        return cls(values, space)

    @classmethod
    def given(cls, column: pa.ChunkedArray) -> Self:
        size = column.type.list_size
        known = torch.tensor(pc.list_flatten(column).to_numpy().reshape(-1, size))
        return cls.of_some(column.is_valid().to_numpy(), known, f"{GIVEN}{size}")

    def save(self, path: Path) -> None:
        save_tensors(path, {"values": self.values}, space=self.space)

    @classmethod
    def load(cls, path: Path) -> Self:
        tensors, facts = load_tensors(path)
        return cls(tensors["values"], facts["space"])
