"""What users have been doing lately. It is counted, not learnt, so it needs no training."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fairsid.ragged import Array, Ragged

GROUPS = 5
BANDS = 6  # Five of equal demand, and one of the items with none.
# Demand halves an event's weight each time this share of the log, or this many events, follow it.
HALF_LIVES = {
    "burst": (0.002, 50),
    "recent": (0.01, 250),
    "steady": (0.05, 1000),
    "lasting": (0.25, 4000),
}
# An item's totals, which are 0 before its first event, and its averages, which are then NaN.
TOTALS = ("events", "last_tenth", *HALF_LIVES, "targets", "users", "returners")
AVERAGES = ("age", "idle", "interval")
NEIGHBOURS = ("near", "next", "shared", "lately")


def popularity_groups(counts: Array) -> Array:
    """[items] five groups of equally many items by their events, 0 the most popular."""
    return np.argsort(np.argsort(-counts, kind="stable")) * GROUPS // len(counts)


def demand_bands(demand: Array, ties: Array) -> Array:
    """[items] 0 for the best sellers. Of items with equal demand, higher `ties` come first."""
    demand, bands = demand.astype(float), np.empty(len(demand), "b")
    order = np.lexsort((-ties, -demand))
    middles = demand[order].cumsum() - demand[order] / 2
    bands[order] = (BANDS - 1) * middles // max(demand.sum(), 1)
    bands[demand == 0] = BANDS - 1
    return bands


@dataclass(frozen=True)
class Neighbours:
    """The items that go with each owner, and their weights, owner by owner."""

    items: Array
    weights: Array
    lengths: Array  # [owners]

    @classmethod
    def none(cls, owners: int) -> Self:
        return cls(np.zeros(0, np.int32), np.zeros(0, "f"), np.zeros(owners, np.int64))

    @cached_property
    def ends(self) -> Array:
        return self.lengths.cumsum()

    def of(self, owners: Array) -> tuple[Array, Array, Array]:
        """How many neighbours each of these has, and then each neighbour and its weight."""
        ends, lengths = self.ends[owners], self.lengths[owners]
        at = Ragged(self.items, ends - lengths, ends).indices()
        return lengths, self.items[at], self.weights[at]

    def only(self, kept: Array) -> Self:
        """kept: [neighbours] bool."""
        ends = np.append(0, kept.cumsum())[self.ends]
        return type(self)(self.items[kept], self.weights[kept], np.diff(ends, prepend=0))


@dataclass(frozen=True)
class Activity:
    columns: dict[str, Array]  # [items] each of TOTALS and AVERAGES.
    neighbours: dict[str, Neighbours]  # Of items, by each of NEIGHBOURS.
    favourites: Neighbours  # Of segments of users: each item's share of their demand.
    timeline: Array  # [items, eras] events, up to 255.
    eras: Array  # When each era but the first begins. They hold equally many events.
    newest_time: int | None
    unknown: Array | None = None  # [items] in no catalogue file and no event so far.

    @property
    def counts(self) -> Array:
        """[items] events so far."""
        return self.columns["events"]

    @property
    def recent_counts(self) -> Array:
        return self.columns["recent"]

    @cached_property
    def bands(self) -> Array:
        """[items] by events in the log's last tenth. Later ones break ties."""
        return demand_bands(self.columns["last_tenth"], self.recent_counts)

    def with_new_items(self, count: int) -> Self:
        def longer(array: Array, value: float = 0) -> Array:
            return np.pad(array, [(0, count), (0, 0)][: array.ndim], constant_values=value)

        return replace(
            self,
            columns={name: longer(column, _empty(name)) for name, column in self.columns.items()},
            neighbours={
                name: replace(table, lengths=longer(table.lengths))
                for name, table in self.neighbours.items()
            },
            timeline=longer(self.timeline),
        )

    def without(self, hidden: Array) -> Self:
        """As if nobody had chosen these items. hidden: [items] bool."""
        return replace(
            self,
            columns={n: np.where(hidden, _empty(n), column) for n, column in self.columns.items()},
            neighbours={
                name: table.only(~hidden[table.items] & ~hidden.repeat(table.lengths))
                for name, table in self.neighbours.items()
            },
            favourites=self.favourites.only(~hidden[self.favourites.items]),
            timeline=self.timeline * ~hidden[:, None],
        )


def _empty(column: str) -> float:
    return 0 if column in TOTALS else np.nan
