"""The event log as arrays, and the requests that it answers."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from fairsid.data.histories import Histories
from fairsid.ragged import Array, Ragged

DAY = 86_400_000
ALWAYS, NEVER = np.iinfo(np.int64).min, np.iinfo(np.int64).max


class Part(IntEnum):
    """Validation is two parts, so that probabilities are fitted on users that chose nothing."""

    TRAIN = 0
    TUNE = 1
    FIT = 2
    TEST = 3


@dataclass(frozen=True)
class Requests:
    """Moments at which a list was wanted: all earlier events, and the basket that came next."""

    user: Array
    time: Array
    histories: Histories
    targets: Ragged

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: slice | Array) -> "Requests":
        return Requests(self.user[rows], self.time[rows], self.histories[rows], self.targets[rows])

    def with_history(self) -> "Requests":
        return self[self.histories.lengths > 0]

    def within(self, start: int, end: int) -> "Requests":
        return self[(start <= self.time) & (self.time < end)]

    def without_history(self) -> "Requests":
        return replace(self, histories=self.histories.last(0))

    def sample(self, limit: int) -> "Requests":
        """At most `limit` requests, evenly spread. Users are already in a shuffled order."""
        return self[np.linspace(0, len(self) - 1, min(limit, len(self))).astype(np.int64)]


@dataclass(frozen=True)
class Events:
    """Columns of equal length, sorted by user and then by time."""

    user: Array
    item: Array
    time: Array
    basket: Array  # Rises by one with each basket.
    part: Array
    type: Array  # An index into the log's event types, or NO_TYPE.
    quantity: Array  # NaN where unknown.
    is_target: Array  # Whether its type is one to predict.

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: Array) -> "Events":
        return Events(**{name: column[rows] for name, column in self.columns().items()})

    def columns(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def training(self) -> "Events":
        return self[self.part == Part.TRAIN]

    def item_counts(self, items: int) -> Array:
        return np.bincount(self.item, minlength=items)

    @cached_property
    def has_history(self) -> Array:
        """[events] whether it follows the user's first basket."""
        return self.basket > self.basket[self.user.searchsorted(self.user)]

    def first_times(self, items: int) -> Array:
        """[items] the time of each item's first event, or NEVER."""
        first = np.full(items, NEVER)
        np.minimum.at(first, self.item, self.time)
        return first

    def histories(self, users: Array) -> Histories:
        """Everything that each of these users did."""
        return self._histories(users, self.user.searchsorted(users + 1))

    def histories_before(self, users: Array, times: Array) -> Histories:
        """What each user did strictly before the time beside them."""
        moments, ranks = np.unique(np.concatenate([self.time, times]), return_inverse=True)
        keys = np.concatenate([self.user, users]) * len(moments) + ranks
        return self._histories(users, keys[: len(self)].searchsorted(keys[len(self) :]))

    def requests(self, part: Part, since: int = ALWAYS) -> Requests:
        """One request for each basket of this part with a target, first baskets included."""
        rows = np.flatnonzero((self.part == part) & self.is_target & (self.time >= since))
        stride = self.item.max(initial=0) + 1
        baskets, items = np.divmod(np.unique(self.basket[rows] * stride + self.item[rows]), stride)
        baskets, sizes = np.unique(baskets, return_counts=True)
        starts = self.basket.searchsorted(baskets)
        user, targets = self.user[starts], Ragged.from_lengths(items, sizes)
        return Requests(user, self.time[starts], self._histories(user, starts), targets)

    def _histories(self, users: Array, ends: Array) -> Histories:
        starts = self.user.searchsorted(users)
        return Histories(self.item, starts, ends, self.time, self.type, self.quantity)
