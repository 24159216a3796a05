"""A part of the catalogue, searched by dot products."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fairsid.model.generator import Generator
from fairsid.model.pairs import pair_dots
from fairsid.ragged import Array
from fairsid.ranking.restrictions import ItemMask

GROUP, REACH, TIE_STEP = 16, 64, 2e-7


class VectorIndex:
    def __init__(self, generator: Generator, holds: Array, *tables: Tensor) -> None:
        """tables: [items, dimensions]. A score is the sum of a query's products with them."""
        self.generator, self.tables, self.items = generator, tables, np.flatnonzero(holds)
        self.places = np.where(holds, holds.cumsum() - 1, -1)

    def __len__(self) -> int:
        return len(self.items)

    @torch.no_grad()
    def best(
        self, queries: list[Tensor], count: int, barred: tuple[Array, Array], mask: ItemMask | None
    ) -> tuple[Array, Array]:
        """Rows and items, by scoring every item. barred: rows and items to leave out."""
        tensor, scores = (
            self.generator.tensor,
            torch.addmm(self._ties, torch.cat(queries, 1), self._columns),
        )
        if mask:
            scores += mask.cached(self, "offsets", lambda: self._offsets(mask))
        rows, places = barred[0], self.places[barred[1]]
        scores[tensor(rows[places >= 0]), tensor(places[places >= 0])] = -torch.inf
        best, found = (part.cpu().numpy() for part in _top_k(scores, min(count, len(self))))
        kept = best > -np.inf
        return kept.nonzero()[0], self.items[found[kept]]

    @torch.no_grad()
    def scores(self, queries: list[Tensor], rows: Array, items: Array) -> Array:
        """[pairs], which are distinct and sorted by row."""
        pairs, both = (
            tuple(map(self.generator.tensor, (rows, items))),
            zip(queries, self.tables, strict=True),
        )
        return torch.stack([pair_dots(*factors, *pairs) for factors in both]).sum(0).cpu().numpy()

    def around(self, items: Array, mask: ItemMask | None) -> Array:
        """[items, neighbours] those whose IDs are closest to each of these."""
        prefixes, members, order = self._by_id
        if mask:
            kept = mask.cached(
                self, "places", lambda: mask.allowed[members].nonzero()[0].astype("i")
            )
        size = len(kept) if mask else len(members)
        middles = order.searchsorted(prefixes[items])
        middles = kept.searchsorted(middles.astype("i")) if mask else middles
        width = min(2 * REACH, size)
        places = (middles - REACH).clip(0, size - width)[:, None] + np.arange(width)
        return members[kept[places] if mask else places]

    @cached_property
    def _by_id(self) -> tuple[Array, Array, Array]:
        prefixes = self.generator.model.items.prefix_order().cpu().numpy()
        members = self.items[np.argsort(prefixes[self.items], kind="stable")]
        return prefixes, members, prefixes[members]

    @cached_property
    def _columns(self) -> Tensor:
        """[dimensions, items]. A few requests read them twice as fast this way."""
        items = self.generator.tensor(self.items)
        return torch.cat([table[items] for table in self.tables], 1).T.contiguous()

    @cached_property
    def _ties(self) -> Tensor:
        """Of items that nothing tells apart, the same ones win in a batch as alone."""
        return torch.arange(len(self), device=self.generator.device) * -TIE_STEP

    def _offsets(self, mask: ItemMask) -> Tensor:
        return self.generator.tensor(np.where(mask.allowed[self.items], 0, -np.inf).astype("f"))


def _top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk`, looking only in the k groups with the best maxima, since a maximum is vectorised."""
    groups = scores.shape[1] // GROUP
    if len(scores) == 1 or groups < 4 * k:
        return scores.topk(k, sorted=False)
    peaks = scores[:, : groups * GROUP].unflatten(1, (GROUP, groups)).amax(1)
    steps = torch.arange(GROUP, device=scores.device) * groups
    members = (peaks.topk(k, sorted=False).indices[..., None] + steps).flatten(1)
    rest = torch.arange(groups * GROUP, scores.shape[1], device=scores.device)
    members = torch.cat([members, rest.expand(len(scores), -1)], 1)
    best, places = scores.gather(1, members).topk(k, sorted=False)
    return best, members.gather(1, places)
