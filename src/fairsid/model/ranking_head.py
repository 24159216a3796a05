"""The ranking head: from the generative model's outputs to relevance, for each outcome."""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from fairsid.tensor_files import TensorRecord, known_rows


@dataclass(frozen=True)
class RankingHead(TensorRecord):
    """The inference head. It knows no position, so its logits order items but are no odds."""

    features: Tensor  # [features, outcomes] weights on `Scorer.features`.
    text: Tensor  # [dimensions, outcomes] weights on the item's vector.
    items: Tensor  # [items, outcomes]
    bias: Tensor  # [outcomes]

    def item_terms(self, vectors: Tensor) -> Tensor:
        """[items, outcomes] all that does not depend on the request."""
        return vectors @ self.text + self.items + self.bias

    def for_items(self, known: Tensor) -> Self:
        """known: [items] each item's index in this head, or -1."""
        return replace(self, items=known_rows(self.items, known))
