"""A set of items for each request, and the filters that are made of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from fairsid.hardware import upload
from fairsid.ragged import Array
from fairsid.tokenizer.tree import IdTree, Level

GROUP = 32


class ItemSets:
    """An item may be in a set several times. Each time counts its weight, by default 1."""

    def __init__(
        self, tree: IdTree, rows: Array, items: Array, weights: Array | None = None
    ) -> None:
        self.tree, device = tree, tree.place.device
        arrays = rows, items, np.ones(len(rows), np.float32) if weights is None else weights
        self.rows, self.items, self.weights = (upload(torch.from_numpy(a), device) for a in arrays)

    def item_totals(self, rows: Tensor, items: Tensor) -> Tensor:
        (keys, totals), wanted = self._sorted, rows * len(self.tree.place) + items
        found = torch.searchsorted(keys, wanted)
        return totals.index_select(0, found) * (keys.index_select(0, found) == wanted)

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
        """The distinct members and their totals, then a key that is past every other."""
        keys, member = (self.rows * len(self.tree.place) + self.items).unique(return_inverse=True)
        totals = self.weights.new_zeros(len(keys) + 1).index_add_(0, member, self.weights)
        return torch.cat([keys, keys.new_full((1,), 2**62)]), totals


class Shelf:
    """The only items that some requests may get, counted under any node of the tree."""

    def __init__(self, tree: IdTree, holds: Array) -> None:
        self.holds, self.mask = holds, torch.from_numpy(holds).to(tree.order.device)
        self._running = pad(self.mask[tree.order].cumsum(0, dtype=torch.int32), (1, 0))
        self._child_offsets: dict[int, Tensor] = {}

    def child_offsets(self, level: Level) -> Tensor:
        """[parents, tokens] -inf for a node with none of the items, else 0."""
        if id(level) not in self._child_offsets:
            empty = self.count(level.start, level.size) == 0
            self._child_offsets[id(level)] = torch.where(empty[level.children], -torch.inf, 0)
        return self._child_offsets[id(level)]

    def first(self, order: Array, count: int) -> Array:
        """At least `count` of its items in this order, if it has so many. It looks no further."""
        reach = 4 * count
        while len(found := order[:reach][self.holds[order[:reach]]]) < count and reach < len(order):
            reach *= 16
        return found

    def count(self, start: Tensor, size: Tensor) -> Tensor:
        return self._running[start + size] - self._running[start]

    @cached_property
    def offsets(self) -> Tensor:
        return torch.where(self.mask, 0, -torch.inf)


@dataclass(frozen=True)
class Filters:
    """Each request lists either the items that it excludes, or the only ones that it allows."""

    listed: ItemSets  # With no item twice, and none that is off the shelf.
    allows: Tensor  # [requests] bool
    shelf: Shelf | None

    def admit(self, rows: Tensor, items: Tensor) -> Tensor:
        admitted = (self.listed.item_totals(rows, items) > 0) == self.allows.index_select(0, rows)
        return admitted & self.shelf.mask.index_select(0, items) if self.shelf else admitted

    def best(self, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The admitted top k of [requests, items] scores, which are overwritten."""
        rows, items = self.listed.rows, self.listed.items
        listed = torch.where(self.allows[rows], scores[rows, items], -torch.inf)
        scores.index_fill_(0, self.allows.nonzero()[:, 0], -torch.inf)
        scores[rows, items] = listed
        if self.shelf:
            scores += self.shelf.offsets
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
