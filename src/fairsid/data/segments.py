"""Users' attributes. A segment is the users who share one value of one attribute."""

import math
import unicodedata
from bisect import bisect_right
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, TypeAdapter

from fairsid.data.names import fold
from fairsid.id_index import rows_in
from fairsid.ragged import Array

FILE = "segments.parquet"


class Attribute(BaseModel, frozen=True):
    name: str
    values: list[str] = []  # Of a category, as `value_name` spells them.
    edges: list[float] = []  # Between the bands of a number.

    @property
    def size(self) -> int:
        return len(self.values) or len(self.edges) + 1

    def code(self, value: object) -> int:
        name = value_name(value)
        if self.values:
            return self.values.index(name) if name in self.values else -1
        with suppress(ValueError):
            return bisect_right(self.edges, float(name)) if math.isfinite(float(name)) else -1
        return -1


def value_name(value: object) -> str:
    """France and FRANCE are one value, and so are 3 and 3.0."""
    return " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split()).removesuffix(".0")


@dataclass(frozen=True)
class Segments:
    """They are numbered through all the attributes."""

    attributes: list[Attribute] = field(default_factory=list)
    user_ids: pa.Array = field(default_factory=lambda: pa.nulls(0, pa.string()))
    codes: Array = field(default_factory=lambda: np.zeros((0, 0), np.int32))  # [users, attributes]

    @property
    def names(self) -> list[str]:
        return [attribute.name for attribute in self.attributes]

    @cached_property
    def firsts(self) -> Array:
        """Each attribute's first segment, and then the number of segments."""
        return np.cumsum([0, *(attribute.size for attribute in self.attributes)])

    def of_rows(self, rows: Array) -> Array:
        """[rows, attributes] segments, or -1. rows: of `user_ids`, or -1."""
        codes = np.full((len(rows), len(self.attributes)), -1, np.int32)
        if not self.attributes:
            return codes
        codes[rows >= 0] = self.codes[rows[rows >= 0]]
        return np.where(codes < 0, -1, codes + self.firsts[:-1])

    def of_users(self, user_ids: pa.Array) -> Array:
        return self.of_rows(rows_in(user_ids, self.user_ids))

    def of_values(self, given: Mapping[str, object]) -> dict[int, int]:
        """By attribute, for those that are given."""
        values = {fold(name): value for name, value in given.items()}
        codes = {
            column: attribute.code(values[fold(attribute.name)])
            for column, attribute in enumerate(self.attributes)
            if fold(attribute.name) in values
        }
        return {n: -1 if code < 0 else code + self.firsts[n] for n, code in codes.items()}

    def unknown(self, given: Mapping[str, object]) -> list[str]:
        return sorted(set(given) - {n for n in given if fold(n) in map(fold, self.names)})

    def only(self, kept: Array) -> Self:
        return replace(self, user_ids=self.user_ids.filter(kept), codes=self.codes[kept])

    def save(self, folder: Path) -> None:
        if self.attributes:
            columns = {str(n): column for n, column in enumerate(self.codes.T)}
            about = {"attributes": TypeAdapter(list[Attribute]).dump_json(self.attributes)}
            table = pa.table({"user_id": self.user_ids, **columns}, metadata=about)
            pq.write_table(table, folder / FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / FILE).exists():
            return cls()
        table = pq.ParquetFile(folder / FILE).read()
        about = TypeAdapter(list[Attribute]).validate_json(table.schema.metadata[b"attributes"])
        codes = np.stack([column.to_numpy() for column in table.columns[1:]], 1)
        return cls(about, table["user_id"].combine_chunks(), codes)
