"""The ranking head: from the generative model's outputs to relevance, for each outcome."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from fairsid.tensor_files import TensorRecord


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
        return replace(self, items=torch.cat([self.items, 0 * self.items[:1]])[known])
