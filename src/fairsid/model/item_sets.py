"""A set of items for each request, whose weights can be summed under any node of the tree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from fairsid.ragged import Array
from fairsid.tokenizer.tree import IdTree

GROUP = 32


class ItemSets:
    """A node's items are a run in the tree's order, so a total is two binary searches.

    An item may be in a set several times. Each time counts its weight, by default 1.
    """

    def __init__(
        self, tree: IdTree, rows: Array, items: Array, weights: Array | None = None
    ) -> None:
        self.tree, device = tree, tree.place.device
        self.rows, self.items = (torch.from_numpy(array).to(device) for array in (rows, items))
        weights = np.ones(len(rows), np.float32) if weights is None else weights
        self.weights = torch.from_numpy(weights).to(device)

    def total(self, rows: Tensor, start: Tensor, size: Tensor | int) -> Tensor:
        (keys, running), first = self._sorted, rows * len(self.tree.place) + start
        low, high = (torch.searchsorted(keys, edge) for edge in (first, first + size))
        return (running[high] - running[low]).float()

    def item_totals(self, rows: Tensor, items: Tensor) -> Tensor:
        return self.total(rows, self.tree.place.index_select(0, items), 1)

    def member_totals(self, scratch: Tensor) -> Tensor:
        """`item_totals` of the sets' own members, with no sorting. scratch: [requests, items]."""
        flat, slots = self._slots(scratch)
        return (
            flat.index_fill_(0, slots, 0).index_add_(0, slots, self.weights).index_select(0, slots)
        )

    def add_to(self, scores: Tensor, rates: Tensor) -> None:
        """Add each member's weight times its rate to [requests, items] scores."""
        flat, slots = self._slots(scores)
        flat.index_add_(0, slots, rates * self.weights)

    def _slots(self, matrix: Tensor) -> tuple[Tensor, Tensor]:
        """The matrix's memory, and where the members lie in it."""
        slots = torch.add(self.rows * matrix.stride(0), self.items, alpha=matrix.stride(1))
        return matrix.as_strided([matrix.numel()], [1]), slots

    @cached_property
    def _sorted(self) -> tuple[Tensor, Tensor]:
        keys, order = (self.rows * len(self.tree.place) + self.tree.place[self.items]).sort()
        return keys, pad(self.weights[order].cumsum(0, dtype=torch.float64), (1, 0))


@dataclass(frozen=True)
class Filters:
    """Each request lists either the items that it excludes, or the only ones that it allows."""

    listed: ItemSets  # With no item twice.
    allows: Tensor  # [requests] bool

    def admit_any(self, rows: Tensor, start: Tensor, size: Tensor | int) -> Tensor:
        count = self.listed.total(rows, start, size)
        return torch.where(self.allows[rows], count > 0, count < size)

    def admit(self, rows: Tensor, items: Tensor) -> Tensor:
        return (self.listed.item_totals(rows, items) > 0) == self.allows.index_select(0, rows)

    def best(self, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The admitted top k of [requests, items] scores, which are overwritten."""
        rows, items = self.listed.rows, self.listed.items
        listed = torch.where(self.allows[rows], scores[rows, items], -torch.inf)
        scores.index_fill_(0, self.allows.nonzero()[:, 0], -torch.inf)
        scores[rows, items] = listed
        if k > scores.shape[1]:
            scores = pad(scores, (0, k - scores.shape[1]), value=-torch.inf)
        best, found = _top_k(scores, k)
        return found.masked_fill_(best == -torch.inf, -1), best


def _top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk`, looking only in the k groups with the best maxima, since a maximum is vectorised."""
    groups = scores.shape[1] // GROUP
    if len(scores) == 1 or groups < 2 * k:
        return scores.contiguous().topk(k)
    peaks = scores.T[: groups * GROUP].unflatten(0, (GROUP, groups)).amax(0).T
    steps = torch.arange(GROUP, device=scores.device) * groups
    members = (peaks.topk(k, sorted=False).indices[..., None] + steps).flatten(1)
    rest = torch.arange(groups * GROUP, scores.shape[1], device=scores.device)
    members = torch.cat([members, rest.expand(len(scores), -1)], 1)
    best, places = scores.gather(1, members).topk(k)
    return best, members.gather(1, places)
