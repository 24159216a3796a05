"""Items added and hidden by hand. They apply to any snapshot, so they outlast every run."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from fairsid.id_index import rows_in
from fairsid.serving.manifest import seal, verify
from fairsid.serving.snapshot import Snapshot, read_table, served_columns
from fairsid.tokenizer.vectors import ItemVectors

NO_IDS = pa.nulls(0, pa.string())  # `pa.array` would import pandas.
LISTS = ("hidden", "out_of_stock")


@dataclass(frozen=True)
class Amendments:
    # Apart, so that a new stock list does not bring back an item that was recalled.
    hidden: pa.Array = field(default_factory=lambda: NO_IDS)
    out_of_stock: pa.Array = field(default_factory=lambda: NO_IDS)
    added: pa.Table = field(default_factory=lambda: pa.table({"item_id": NO_IDS}))
    vectors: ItemVectors = field(default_factory=lambda: ItemVectors(torch.zeros(0, 0), ""))

    @property
    def unavailable(self) -> pa.Array:
        return pa.concat_arrays([self.hidden, self.out_of_stock])

    def over(self, other: "Amendments") -> "Amendments":
        """All that either hides by id. The other's stock and added items, where we have none."""
        return replace(
            self if len(self.added) else other,
            hidden=pa.concat_arrays([self.hidden, other.hidden]).unique().sort(),
            out_of_stock=self.out_of_stock if len(self.out_of_stock) else other.out_of_stock,
        )

    def adds_the_same_as(self, other: "Amendments") -> bool:
        return self.added.equals(other.added) and self.vectors.values.equal(other.vectors.values)

    def extend(self, snapshot: Snapshot) -> Snapshot:
        """With the added items. One that the snapshot has keeps its row and its events."""
        if not len(self.added):
            return snapshot
        known, size = rows_in(self.added["item_id"], snapshot.item_ids), len(snapshot.items)
        places, new = size + np.arange(len(known)), int((known < 0).sum())
        rows = np.append(np.arange(size), places[known < 0])
        rows[known[known >= 0]] = places[known >= 0]
        values = snapshot.vectors.values
        comparable = self.vectors.space == snapshot.vectors.space
        added = self.vectors.values if comparable else torch.zeros(len(known), values.shape[1])
        return replace(
            snapshot,
            items=stack(snapshot.items, served_columns(self.added)).take(rows),
            vectors=replace(snapshot.vectors, values=torch.cat([values, added])[rows]),
            activity=snapshot.activity.with_new_items(new),
        )

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name in LISTS:
            pq.write_table(pa.table({"item_id": getattr(self, name)}), folder / f"{name}.parquet")
        pq.write_table(self.added, folder / "added.parquet")
        self.vectors.save(folder / "vectors.safetensors")
        seal(folder)

    @classmethod
    def load(cls, folder: Path | None) -> Self:
        if folder is None:
            return cls()
        verify(folder)
        hidden, out_of_stock = (
            read_table(folder / f"{name}.parquet")["item_id"].combine_chunks() for name in LISTS
        )
        vectors = ItemVectors.load(folder / "vectors.safetensors")
        return cls(hidden, out_of_stock, read_table(folder / "added.parquet"), vectors)


def stack(first: pa.Table, second: pa.Table) -> pa.Table:
    """`second` takes the first's names and types. A value that does not fit its type is empty."""
    fields = {its.name.casefold(): its for its in first.schema}
    columns = {}
    for own in second.schema:
        wanted = fields.get(own.name.casefold(), own)
        cells = second[own.name]
        if own.type != wanted.type:
            cells = pa.array([_cast(cell, wanted.type) for cell in cells], wanted.type)
        columns[wanted.name] = cells
    return pa.concat_tables([first, pa.table(columns)], promote_options="default")


def _cast(cell: pa.Scalar, kind: pa.DataType) -> object:
    try:
        return cell.cast(kind).as_py()
    except pa.ArrowException:
        return None
