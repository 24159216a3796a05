"""How often an item is clicked or bought once it is shown, whoever sees it and wherever."""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from fairsid.tensor_files import TensorRecord, known_rows


@dataclass(frozen=True)
class Appeal(TensorRecord):
    text: Tensor  # [dimensions, outcomes] weights on the item's vector.
    items: Tensor  # [items, outcomes]

    def logits(self, vectors: Tensor) -> Tensor:
        """[items, outcomes]."""
        return vectors @ self.text.to(vectors) + self.items.to(vectors)

    def for_items(self, known: Tensor) -> Self:
        """known: [items] each item's index here, or -1."""
        return replace(self, items=known_rows(self.items, known))
