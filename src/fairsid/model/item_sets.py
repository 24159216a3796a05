"""A set of items for each request, that can be counted under any node of the tree."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fairsid.ragged import Array
from fairsid.tokenizer.tree import IdTree


class ItemSets:
    """A node's items are a run in the tree's order, so counting is two binary searches."""

    def __init__(self, tree: IdTree, rows: Array, items: Array, *, distinct: bool) -> None:
        self.tree = tree
        row, item = (torch.tensor(array, device=tree.place.device) for array in (rows, items))
        keys = row * len(tree.place) + tree.place[item]
        self.keys = keys.unique() if distinct else keys.sort().values

    def count(self, rows: Tensor, start: Tensor, size: Tensor | int) -> Tensor:
        first = rows * len(self.tree.place) + start
        return torch.searchsorted(self.keys, first + size) - torch.searchsorted(self.keys, first)

    def count_items(self, rows: Tensor, items: Tensor) -> Tensor:
        return self.count(rows, self.tree.place.index_select(0, items), 1)


@dataclass(frozen=True)
class Filters:
    """Each request lists either the items that it excludes, or the only ones that it allows."""

    listed: ItemSets
    allows: Tensor  # [requests] bool

    def admit_any(self, rows: Tensor, start: Tensor, size: Tensor | int) -> Tensor:
        count = self.listed.count(rows, start, size)
        return torch.where(self.allows[rows], count > 0, count < size)

    def admit(self, rows: Tensor, items: Tensor) -> Tensor:
        return (self.listed.count_items(rows, items) > 0) == self.allows.index_select(0, rows)
