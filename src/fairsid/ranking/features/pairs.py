"""What a group of features is given, and what it returns."""

from collections.abc import Callable
from functools import cached_property, wraps

import numpy as np
from torch import Tensor

from fairsid.model.pairs import pair_dots
from fairsid.ragged import Array
from fairsid.ranking.keyed import find, look_up, pairs_of
from fairsid.ranking.profiles import Profiles
from fairsid.ranking.state import State

Columns = dict[str, Array]  # By name, [pairs] values on about a log scale, NaN where there is none.
HOUR = 3600


class Pairs:
    """Requests and their candidates, distinct and sorted."""

    def __init__(self, profiles: Profiles, keys: Array) -> None:
        self.profiles, self.state, self.keys = profiles, profiles.state, keys
        self.rows, self.items = pairs_of(keys)

    def look_up(self, keys: Array, columns: Columns, default: float) -> Columns:
        """columns: [keys], for sorted keys."""
        table = look_up(np.array(list(columns.values()), "f"), find(keys, self.keys), default)
        return dict(zip(columns, table, strict=True))

    def of_requests(self, columns: Columns) -> Columns:
        """columns: [requests]."""
        table = np.array(list(columns.values()), "f").take(self.rows, 1)
        return dict(zip(columns, table, strict=True))

    def dots(self, queries: Tensor, table: Tensor) -> Array:
        return pair_dots(queries, table, *self.tensors).cpu().numpy()

    @cached_property
    def tensors(self) -> list[Tensor]:
        return list(map(self.state.generator.tensor, (self.rows, self.items)))


def of_items(make: Callable[[State], Columns]) -> Callable[[Pairs], Columns]:
    """For columns that no request changes. They are worked out once, and read in one step."""

    @wraps(make)
    def gathered(pairs: Pairs) -> Columns:
        tables = pairs.state.tables
        if make.__name__ not in tables:
            columns = make(pairs.state)
            tables[make.__name__] = list(columns), np.stack(list(columns.values()), 1, dtype="f")
        names, table = tables[make.__name__]
        return dict(zip(names, table[pairs.items].T, strict=True))

    return gathered


def log_time(seconds: Array) -> Array:
    """Below some minutes, differences count little."""
    return np.log(np.maximum(seconds, 0) / HOUR + 0.1)


def signed_log_time(seconds: Array) -> Array:
    return np.arcsinh(seconds / (6 * HOUR))
