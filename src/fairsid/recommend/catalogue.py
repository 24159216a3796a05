"""The items as requests see them: by id, with titles, and hidden or filtered."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fairsid.id_index import IdIndex, rows_in
from fairsid.ragged import Array
from fairsid.ranking.restrictions import ItemMask
from fairsid.recommend.messages import Filtered
from fairsid.recommend.where import meets

CACHED_MASKS, CACHED_BYTES = 1024, 2**27
MASK_BYTES_PER_ITEM = 20  # With the tables that the searches cache on it.


@dataclass(frozen=True)
class Where:
    """As a cache's key, it holds a digest alone once its conditions have been taken."""

    digest: bytes
    conditions: list[dict[str, Any]] = field(compare=False)

    @classmethod
    def of(cls, request: Filtered) -> Self:
        if not request.where:
            return cls(b"", [{}])
        where = request.model_dump(include={"where"})["where"]
        return cls(sha256(json.dumps(where, sort_keys=True).encode()).digest(), [where])


class Catalogue:
    def __init__(self, items: pa.Table, unavailable: pa.Array) -> None:
        self.items = items.combine_chunks()
        self.index = IdIndex(items["item_id"].combine_chunks())
        self.available = rows_in(self.index.ids, unavailable) < 0
        self._whole = _mask(self.items, self.available, Where.of(Filtered()))
        cached = min(CACHED_MASKS, max(2, CACHED_BYTES // MASK_BYTES_PER_ITEM // len(items)))
        self._masks = lru_cache(cached)(partial(_mask, self.items, self.available))

    def rows(self, item_ids: Sequence[str] | None) -> list[int]:
        """Of those that it has."""
        return [row for row in self.index.rows(item_ids or ()) if row >= 0]

    def unknown(self, *lists: Sequence[str] | None) -> list[str]:
        named = list(dict.fromkeys(item_id for ids in lists for item_id in ids or ()))
        return [id_ for id_, row in zip(named, self.index.rows(named), strict=True) if row < 0]

    def values(self, column: str, rows: Array) -> list[str]:
        return self.items[column].take(rows).to_pylist()

    def mask(self, request: Filtered) -> ItemMask | None:
        """The available items that meet its `where`, or None if all do."""
        return self._masks(Where.of(request)) if request.where else self._whole

    def mask_for_all(self, request: Filtered) -> ItemMask | None:
        """With its `allow` and `exclude` too, for many users who share them."""
        if request.allow is None and not request.exclude:
            return self.mask(request)
        kept = np.full(len(self.items), request.allow is None)
        kept[self.rows(request.allow)] = True
        kept[self.rows(request.exclude)] = False
        mask = self.mask(request)
        return ItemMask(kept if mask is None else kept & mask.allowed)


def _mask(items: pa.Table, available: Array, where: Where) -> ItemMask | None:
    kept = available & meets(items, where.conditions.pop())
    return None if kept.all() else ItemMask(kept)
