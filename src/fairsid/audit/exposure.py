"""How lists share their slots among groups of items, beside how the same requests then chose."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fairsid.audit.metrics import shares_by_group
from fairsid.data.counts.activity import BANDS
from fairsid.data.dataset import Dataset
from fairsid.data.events import Requests
from fairsid.ragged import Array
from fairsid.ranking.replay import Trace


@dataclass(frozen=True)
class Exposure:
    """Every demand gap is measured here: the tuner's, the gate's and the report's."""

    requests: Requests
    periods: list[
        tuple[Array, Array]
    ]  # Rows of the requests, and [items] the groups of their time.
    size: int = BANDS

    @classmethod
    def of(cls, dataset: Dataset, trace: Trace) -> Self:
        """By the bands of demand of each request's snapshot."""
        bands = [(rows, dataset.activity_before(time).bands) for rows, time in trace.periods()]
        return cls(trace.requests, bands)

    @cached_property
    def chosen(self) -> Array:
        """[requests, groups]."""
        return self._shares(*self.requests.targets.pairs())

    def shown(self, lists: Array) -> Array:
        """[requests, groups]."""
        return self._shares(np.nonzero(lists >= 0)[0], lists[lists >= 0])

    def surplus(self, lists: Array) -> Array:
        return self.shown(lists) - self.chosen

    def groups_of(self, rows: Array, items: Array) -> Array:
        groups, period = np.zeros(len(items), np.int64), self._period[rows]
        for number, (_, of_items) in enumerate(self.periods):
            groups[period == number] = of_items[items[period == number]]
        return groups

    @cached_property
    def _period(self) -> Array:
        period = np.zeros(len(self.requests), np.int8)
        for number, (rows, _) in enumerate(self.periods):
            period[rows] = number
        return period

    def _shares(self, rows: Array, items: Array) -> Array:
        return shares_by_group(rows, self.groups_of(rows, items), len(self.requests), self.size)
