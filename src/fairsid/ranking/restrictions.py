"""Which items a request may get."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from fairsid.ragged import Array, Ragged

T = TypeVar("T")


class Shelf:
    """The only items that some requests may get. Many share one, so searches keep notes on it."""

    def __init__(self, holds: Array) -> None:
        self.holds = holds
        self._notes: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

    def noted(self, owner: object, make: Callable[[], T]) -> T:
        if owner not in self._notes:
            self._notes[owner] = make()
        return self._notes[owner]

    def first(self, order: Array, count: int) -> Array:
        """Its first `count` items in this order. It looks no further than it must."""
        reach = 4 * count
        while len(found := order[:reach][self.holds[order[:reach]]]) < count and reach < len(order):
            reach *= 16
        return found[:count]


@dataclass(frozen=True)
class Restrictions:
    """Each request lists either the items that it excludes, or the only ones that it allows."""

    listed: Ragged
    allows: Array
    shelf: Shelf | None = None  # For all of them.

    @classmethod
    def of_seen(cls, histories: Ragged, exclude: bool, shelf: Shelf | None = None) -> Self:
        return cls(
            histories if exclude else histories.last(0), np.zeros(len(histories), bool), shelf
        )

    def __getitem__(self, rows: Array) -> Self:
        return replace(self, listed=self.listed[rows], allows=self.allows[rows])
