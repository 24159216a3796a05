"""What a group of features is given, and what it returns."""

from collections.abc import Callable, Iterable
from functools import wraps

import numpy as np
from numba.extending import register_jitable

from fairsid.ragged import Array
from fairsid.ranking.features.likeness import LIKENESSES, dots, likenesses
from fairsid.ranking.keyed import look_up, pairs_of
from fairsid.ranking.profiles import Profiles
from fairsid.ranking.state import State

Columns = dict[str, Array]  # By name, [pairs] values on about a log scale, NaN where there is none.
Records = Array  # What a kernel gives in their place, with `fields` for a type.
HOUR = 3600


class Pairs:
    """Requests and their candidates, distinct and sorted."""

    def __init__(self, profiles: Profiles, keys: Array) -> None:
        self.profiles, self.state, self.keys = profiles, profiles.state, keys
        self.rows, self.items = pairs_of(keys)
        self.table = np.zeros((0, len(keys)), "f")  # The last `feature_table`, for the reasons.

    def look_up(self, keys: Array, columns: Columns | Records, default: float) -> Columns:
        """columns: [keys], for sorted keys."""
        names, table = _as_table(columns)
        return dict(zip(names, look_up(keys, table, self.keys, float(default)), strict=True))

    def of_requests(self, columns: Columns | Records) -> Columns:
        """columns: [requests]."""
        names, table = _as_table(columns)
        return dict(zip(names, table.take(self.rows, 1), strict=True))

    def dots(self, table: Array, queries: Array) -> Array:
        """[pairs] products with the candidates' rows. queries: [requests, width]."""
        return dots(table, queries, self.rows, self.items)

    def likeness(self, table: Array, queries: Array) -> Columns:
        """Products with a query, all the history, its last item, and the nearest of a last few."""
        profiles = self.profiles
        lasting, history = profiles.direction(table, profiles.slow), (profiles.items, profiles.ends)
        found = likenesses(table, queries, lasting, *history, self.rows, self.items)
        return dict(zip(LIKENESSES, found, strict=True))


def fields(*names: str) -> np.dtype:
    return np.dtype([(name, "f") for name in " ".join(names).split()])


def _as_table(columns: Columns | Records) -> tuple[Iterable[str], Array]:
    if isinstance(columns, dict):
        return columns, np.array([*columns.values()], "f")
    names = columns.dtype.names or ()
    return names, columns.view("f").reshape(-1, len(names)).T.copy()


def of_items(make: Callable[[State], Columns]) -> Callable[[Pairs], Columns]:
    """For columns that no request changes. They are worked out once, and read in one step."""

    @wraps(make)
    def gathered(pairs: Pairs) -> Columns:
        tables = pairs.state.tables
        if make.__name__ not in tables:
            columns = make(pairs.state)
            tables[make.__name__] = list(columns), np.stack(list(columns.values()), 1, dtype="f")
        names, table = tables[make.__name__]
        return dict(zip(names, table.take(pairs.items, 0).T, strict=True))

    return gathered


@register_jitable
def log_time(seconds: Array) -> Array:
    """Below some minutes, differences count little."""
    return np.log(np.maximum(seconds, 0) / HOUR + 0.1)


def log_one_plus(values: Array) -> Array:
    """In place. Without AVX-512, numpy's `log1p` is several times slower than its `log`."""
    values += 1
    return np.log(values, out=values)


def signed_log_time(seconds: Array) -> Array:
    return np.arcsinh(seconds / (6 * HOUR))
