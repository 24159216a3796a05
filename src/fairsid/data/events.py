"""The event log as arrays, and the requests that it answers."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from fairsid.ragged import Array, Ragged

DAY = 86_400_000
ALWAYS, NEVER = np.iinfo(np.int64).min, np.iinfo(np.int64).max
# A recent count halves an event's weight each time this share of the log, or this many, follow it.
HALF_LIFE_SHARE, MIN_HALF_LIFE = 0.01, 250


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
    histories: Ragged
    targets: Ragged

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: slice | Array) -> "Requests":
        return Requests(self.user[rows], self.time[rows], self.histories[rows], self.targets[rows])

    def with_history(self) -> "Requests":
        return self[self.histories.lengths > 0]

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

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: Array) -> "Events":
        columns = self.user, self.item, self.time, self.basket, self.part
        return Events(*(column[rows] for column in columns))

    @cached_property
    def training(self) -> "Events":
        return self[self.part == Part.TRAIN]

    def item_counts(self, items: int) -> Array:
        return np.bincount(self.item, minlength=items)

    def recent_counts(self, items: int, before: int = NEVER) -> Array:
        """[items] earlier events, the newest weighing most. Age is in events, so needs no clock."""
        times, chosen = self._timeline
        end = times.searchsorted(before)
        half_life = max(MIN_HALF_LIFE, HALF_LIFE_SHARE * end)
        start = max(0, end - int(12 * half_life))
        ages = end - times.searchsorted(times[start:end], side="right")
        return np.bincount(chosen[start:end], 0.5 ** (ages / half_life), minlength=items)

    def first_times(self, items: int) -> Array:
        """[items] the time of each item's first event, or NEVER."""
        first = np.full(items, NEVER)
        np.minimum.at(first, self.item, self.time)
        return first

    @cached_property
    def _timeline(self) -> tuple[Array, Array]:
        order = np.argsort(self.time, kind="stable")
        return self.time[order], self.item[order]

    def histories(self, users: Array) -> Ragged:
        """Everything that each of these users did."""
        return Ragged(self.item, self.user.searchsorted(users), self.user.searchsorted(users + 1))

    def histories_before(self, users: Array, times: Array) -> Ragged:
        """What each user did strictly before the time beside them."""
        moments, ranks = np.unique(np.concatenate([self.time, times]), return_inverse=True)
        keys = np.concatenate([self.user, users]) * len(moments) + ranks
        ends = keys[: len(self)].searchsorted(keys[len(self) :])
        return Ragged(self.item, self.user.searchsorted(users), ends)

    def requests(self, part: Part) -> Requests:
        """One request for each basket of this part, users' first baskets included."""
        starts = np.flatnonzero(np.diff(self.basket, prepend=-1))
        ends = np.append(starts[1:], len(self))
        chosen = self.part[starts] == part
        starts, ends = starts[chosen], ends[chosen]
        user = self.user[starts]
        rows, items = np.unique(np.stack(Ragged(self.item, starts, ends).pairs()), axis=1)
        targets = Ragged.from_lengths(items, np.bincount(rows, minlength=len(starts)))
        histories = Ragged(self.item, self.user.searchsorted(user), starts)
        return Requests(user, self.time[starts], histories, targets)
