"""Context features: from named columns to the Isotonic Layer's value numbers."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from fairsid.data.counts.activity import BANDS, Activity
from fairsid.ragged import Array

POSITION, HISTORY, POPULARITY = "position", "history length", "item popularity"
DEMAND, AWAY = "band of demand", "hours since the last visit"
# These features are counts, put in bins that start at these values. Any other is a category.
BINS = {
    POSITION: np.array([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 13, 17, 21, 25, 49]),
    HISTORY: np.array([0, 1, 2, 4, 8, 16, 32]),
    POPULARITY: np.array([0, 1, 4, 16, 64, 256, 1024]),
    DEMAND: np.arange(BANDS) + 1,
    AWAY: np.array([0, 1, 6, 36, 24 * 7, 24 * 30, 24 * 180]),
}
OWN_CONTEXTS = {HISTORY, POPULARITY, DEMAND, AWAY}  # A request cannot give these.
MAX_VALUES = 32  # Of a category. Rarer ones get the shared curve.

Columns = Mapping[str, Array]


class Contexts(BaseModel, frozen=True):
    """Each feature's values. Letter case tells none apart, and the last bin has no end."""

    values: dict[str, list[str]]

    @classmethod
    def of(cls, columns: Columns) -> Self:
        values = {}
        for name, column in columns.items():
            if name in BINS:
                values[name] = _bin_labels(BINS[name][: bin_of(name, column).max(initial=0) + 1])
            else:
                found, counts = np.unique(_folded(column), return_counts=True)
                commonest = found[np.argsort(-counts, kind="stable")[:MAX_VALUES]]
                values[name] = sorted(set(commonest.tolist()) - {""})
        return cls(values=values)

    @property
    def sizes(self) -> list[int]:
        return [len(values) for values in self.values.values()]

    def encode(self, columns: Columns, rows: int) -> Tensor:
        """[rows, features], -1 for an unknown value or a feature that `columns` lacks."""
        codes = np.full((rows, len(self.values)), -1)
        for index, (name, values) in enumerate(self.values.items()):
            if name in columns and name in BINS:
                codes[:, index] = bin_of(name, columns[name]).clip(max=len(values) - 1)
            elif name in columns:
                found, row = np.unique(_folded(columns[name]), return_inverse=True)
                codes[:, index] = np.array([[*values, v].index(v) for v in found], int)[row]
                codes[codes[:, index] == len(values), index] = -1
        return torch.from_numpy(codes)


def own_contexts(visits: Array, items: Array, activity: Activity) -> dict[str, Array]:
    """visits, items: [rows]. A time that is not known is -1."""
    return {
        HISTORY: visits["events"],
        POPULARITY: activity.counts[items],
        DEMAND: activity.bands[items] + 1,
        AWAY: np.fmax(visits["away"] / 3600, -1),
    }


def bin_of(name: str, counts: Array) -> Array:
    """-1 below the first bin."""
    return BINS[name].searchsorted(counts, side="right") - 1


def _folded(column: Array) -> Array:
    return np.strings.lower(np.strings.strip(column.astype(np.dtypes.StringDType())))


def _bin_labels(starts: Array) -> list[str]:
    spans = zip(starts, starts[1:] - 1, strict=False)
    closed = [f"{low}" if low == high else f"{low}-{high}" for low, high in spans]
    return closed + [f"{start}+" for start in starts[-1:]]
