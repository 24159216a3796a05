"""The trie of Semantic IDs, as tensors."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Level:
    """The prefixes of one length. They are the level's nodes, in the order of their tokens."""

    children: Tensor  # [parents, tokens] the node, or -1 where no item has that prefix.
    node_of: Tensor  # [items]
    parent: Tensor  # [nodes]
    token: Tensor  # [nodes]
    start: Tensor  # [nodes] its items are `order[start : start + size]`.
    size: Tensor  # [nodes]

    def total(self, item_values: Tensor) -> Tensor:
        """[nodes, ...] sums over each node's items."""
        totals = item_values.new_zeros(len(self.size), *item_values.shape[1:])
        return totals.index_add(0, self.node_of, item_values)


class IdTree:
    def __init__(self, codes: Tensor, tokens: int) -> None:
        """codes: [items, levels]. tokens: the width of a level."""
        self.levels: list[Level] = []
        node_of, parents = torch.zeros_like(codes[:, 0]), 1
        for column in codes.T:
            keys, node_of, size = (node_of * tokens + column).unique(
                return_inverse=True, return_counts=True
            )
            children = codes.new_full((parents * tokens,), -1)
            children[keys] = torch.arange(len(keys), device=codes.device)
            table, start = children.view(parents, tokens), size.cumsum(0) - size
            self.levels.append(Level(table, node_of, keys // tokens, keys % tokens, start, size))
            parents = len(keys)
        self.order = node_of.argsort(stable=True)  # [items] grouped by prefix.
        self.place = self.order.argsort()  # [items] where each stands in that order.

    def items_under(self, leaves: Tensor) -> tuple[Tensor, Tensor]:
        """Every item under these last-level nodes: its index into `leaves`, and the item."""
        last = self.levels[-1]
        group, places = runs(last.start[leaves], last.size[leaves])
        return group, self.order.index_select(0, places)


def runs(starts: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Every number in these ranges: the index of its range, and itself."""
    group, shift = torch.repeat_interleave(sizes), starts - (sizes.cumsum(0) - sizes)
    return group, torch.arange(len(group), device=starts.device) + shift.index_select(0, group)
