"""What a group of features is given, and what it returns."""

from collections.abc import Callable
from functools import cached_property, wraps

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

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
        self.table = np.zeros((0, len(keys)), "f")  # The last `feature_table`, for the reasons.

    def look_up(self, keys: Array, columns: Columns, default: float) -> Columns:
        """columns: [keys], for sorted keys."""
        table = look_up(np.array(list(columns.values()), "f"), find(keys, self.keys), default)
        return dict(zip(columns, table, strict=True))

    def of_requests(self, columns: Columns) -> Columns:
        """columns: [requests]."""
        table = np.array(list(columns.values()), "f").take(self.rows, 1)
        return dict(zip(columns, table, strict=True))

    def dots(self, table: Tensor, *queries: Tensor) -> Array:
        """[queries, pairs] products with the candidates' rows. Each query is [requests, width]."""
        (rows, items), stacked, size = self.tensors, torch.cat(queries), len(self.profiles)
        if size == 1:  # A sparse product takes longer to set up than this does in all.
            return (stacked @ table.index_select(0, items).T).cpu().numpy()
        every = rows + size * torch.arange(len(queries), device=rows.device)[:, None]
        dots = pair_dots(stacked, table, every.ravel(), items.repeat(len(queries)))
        return dots.view(len(queries), -1).cpu().numpy()

    def likeness(self, table: Tensor, query: Tensor) -> Columns:
        """Products with a query, the last item, the nearest of the last few, and all of them."""

        profiles = self.profiles

        last_items = table[profiles.last_items].unbind()

        dots = self.dots(table, query, normalize(profiles.mean(table, profiles.slow)), *last_items)

        dots[:, profiles.lengths[self.rows] == 0] = np.nan

        return {"latest": dots[0], "lasting": dots[1], "last": dots[2], "nearest": dots[2:].max(0)}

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
