"""The items as requests see them: by id, with titles, and hidden, filtered, boosted or grouped."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairsid.data.names import AS_LIST
from fairsid.errors import InputError
from fairsid.id_index import IdIndex, rows_in
from fairsid.ragged import Array, Ragged
from fairsid.ranking.pages.rules import Cap
from fairsid.ranking.restrictions import ItemMask
from fairsid.ranking.sources.lifted import Lift
from fairsid.recommend.messages import MAX_CAPS, Filtered, Row
from fairsid.recommend.where import column_name, meets

CACHED_MASKS, CACHED_BYTES = 1024, 2**27
MASK_BYTES_PER_ITEM = 20  # With the tables that the searches cache on it. A lift takes as much.
FEW = 50  # So many cells are read faster one by one.
MAX_LOG = 40  # Of a boost or a value. An item with no value gets the least.


@dataclass(frozen=True)
class Digested:
    """As a cache's key, it holds a digest alone once its fields have been taken."""

    digest: bytes
    fields: list[dict[str, Any]] = field(compare=False)

    @classmethod
    def of(cls, request: Filtered, *names: str) -> Self:
        if not (given := {name for name in names if getattr(request, name)}):
            return cls(b"", [{}])
        fields = request.model_dump(include=given)
        return cls(sha256(json.dumps(fields, sort_keys=True).encode()).digest(), [fields])


class Catalogue:
    def __init__(self, items: pa.Table, unavailable: pa.Array, demand: Array) -> None:
        self.items = items.combine_chunks()
        self.index = IdIndex(items["item_id"].combine_chunks())
        # A lone array is read faster than a table's column.
        self._columns = {"item_id": self.index.ids, "title": self.items["title"].combine_chunks()}
        self.available = rows_in(self.index.ids, unavailable) < 0
        self._whole = _mask(self.items, self.available, Digested.of(Filtered()))
        cached = min(CACHED_MASKS, max(2, CACHED_BYTES // MASK_BYTES_PER_ITEM // len(items)))
        self._masks = lru_cache(cached)(partial(_mask, self.items, self.available))
        self._lifts = lru_cache(cached)(partial(_lift, self.items, demand))
        self._groups = lru_cache(2 * MAX_CAPS)(partial(_groups, self.items))

    def rows(self, item_ids: Sequence[str] | None) -> list[int]:
        """Of those that it has."""
        return [row for row in self.index.rows(item_ids) if row >= 0] if item_ids else []

    def unknown(self, *lists: Sequence[str] | None) -> list[str]:
        if not any(lists):
            return []
        named = list(dict.fromkeys(item_id for ids in lists for item_id in ids or ()))
        return [id_ for id_, row in zip(named, self.index.rows(named), strict=True) if row < 0]

    def values(self, column: str, rows: Array) -> list[str]:
        cells = self._columns[column]
        if len(rows) > FEW:
            return cells.take(rows).to_pylist()
        return [cells[row].as_py() for row in rows.tolist()]

    def search(self, text: str, count: int) -> Array:
        """The item with this id, and then those whose titles hold all these words."""
        found = np.ones(len(self.items), bool)
        for word in text.split():
            holds = pc.match_substring(self.items["title"], word, ignore_case=True)
            found &= holds.fill_null(False).to_numpy()
        rows = dict.fromkeys(self.rows([text]) + found.nonzero()[0][:count].tolist())
        return np.array(list(rows)[:count], int)

    def mask(self, request: Filtered) -> ItemMask | None:
        """The available items that meet its `where`, or None if all do."""
        return self._masks(Digested.of(request, "where")) if request.where else self._whole

    def mask_for_all(self, request: Filtered) -> ItemMask | None:
        """With its `allow` and `exclude` too, for many users who share them."""
        if request.allow is None and not request.exclude:
            return self.mask(request)
        kept = np.full(len(self.items), request.allow is None)
        kept[self.rows(request.allow)] = True
        kept[self.rows(request.exclude)] = False
        mask = self.mask(request)
        return ItemMask(kept if mask is None else kept & mask.allowed)

    def lift(self, request: Row) -> Lift | None:
        if request.boost or request.value:
            return self._lifts(Digested.of(request, "boost", "value"))
        return None

    def caps(self, request: Row) -> tuple[Cap, ...]:
        return tuple(
            Cap(most, partial(_groups_of, self._groups(name)))
            for name, most in (request.max_per or {}).items()
        )


def _mask(items: pa.Table, available: Array, key: Digested) -> ItemMask | None:
    kept = available & meets(items, key.fields.pop().get("where", {}))
    return None if kept.all() else ItemMask(kept)


def _lift(items: pa.Table, demand: Array, key: Digested) -> Lift:
    fields, boosts, values = key.fields.pop(), np.zeros(len(items), "f"), None
    for number, boost in enumerate(fields.get("boost", ())):
        boosts[meets(items, boost["where"], f"boost.{number}.where")] += np.log(boost["factor"])
    if name := fields.get("value"):
        column = items[_column(items, name, "value")]
        if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
            raise InputError(f'value: The column "{name}" does not hold numbers.')
        amounts = np.nan_to_num(column.fill_null(0).to_numpy())
        values = np.log(amounts.clip(np.exp(-MAX_LOG), np.exp(MAX_LOG))).astype("f")
    return Lift(boosts.clip(-MAX_LOG, MAX_LOG), values, demand)


def _groups(items: pa.Table, name: str) -> Ragged:
    """Each item's values, numbered. An empty cell has none, and a list has each of its own."""
    column = _column(items, name, f"max_per.{name}")
    values, owners = items[column].combine_chunks(), np.arange(len(items))
    if column + AS_LIST in items.column_names:
        lists = items[column + AS_LIST].combine_chunks()
        plain = lists.is_null().to_numpy(zero_copy_only=False).nonzero()[0]
        owners = np.append(pc.list_parent_indices(lists).to_numpy(), plain)
        values = pa.concat_arrays([lists.flatten(), values.take(plain)])
    labels, stride = rows_in(values, pc.unique(values).drop_null()), len(values) + 1
    owners, labels = np.divmod(np.unique((owners * stride + labels)[labels >= 0]), stride)
    return Ragged.from_lengths(labels, np.bincount(owners, minlength=len(items)))


def _groups_of(groups: Ragged, items: Array) -> tuple[Array, Array]:
    return groups[items].pairs()


def _column(items: pa.Table, name: str, field_name: str) -> str:
    try:
        return column_name(items, name)
    except InputError as error:
        raise InputError(f"{field_name}: {error}") from None
