"""Which items a request may get."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from fairsid.ragged import Array, Ragged
from fairsid.ranking.keyed import distinct, keys_of

EVERY_ITEM = np.zeros(0, bool)  # What a kernel is given in place of a mask.


class ItemMask:
    """The only items that some requests may get. Many share one, so searches cache tables on it."""

    def __init__(self, allowed: Array) -> None:
        self.allowed = allowed
        self._caches: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()

    def cached[T](self, owner: object, name: str, make: Callable[[], T]) -> T:
        """Kept for as long as the owner lives."""
        if name not in (cache := self._caches.setdefault(owner, {})):
            cache[name] = make()
        return cache[name]


@dataclass(frozen=True)
class Restrictions:
    """Each request lists either the items that it excludes, or the only ones that it allows."""

    listed: Ragged
    allows: Array
    mask: ItemMask | None = None  # For all of them.

    @classmethod
    def of_seen(cls, histories: Ragged, exclude: bool, mask: ItemMask | None = None) -> Self:
        return cls(
            histories if exclude else histories.last(0), np.zeros(len(histories), bool), mask
        )

    def __getitem__(self, rows: Array) -> Self:
        return replace(self, listed=self.listed[rows], allows=self.allows[rows])

    def allowed_keys(self) -> Array:
        """For requests that all list the only items that they allow."""
        rows, items = self.listed.pairs()
        keys = keys_of(rows, items)
        return distinct(keys[self.mask.allowed[items]] if self.mask else keys)
