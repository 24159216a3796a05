"""Items added and hidden. They apply to any snapshot, so they outlast every run."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch

from fairsid.data.names import AS_LIST, fold
from fairsid.id_index import rows_in, without
from fairsid.store.manifest import seal, verify
from fairsid.store.snapshot import Snapshot, read_table, served_columns
from fairsid.tokenizer.vectors import ItemVectors, same_space

NO_IDS = pa.nulls(0, pa.string())  # `pa.array` would import pandas.
LISTS = ("hidden", "out_of_stock", "delisted")


@dataclass(frozen=True)
class Amendments:
    # Apart, so that a new stock list does not bring back an item that was recalled.
    hidden: pa.Array = field(default_factory=lambda: NO_IDS)
    out_of_stock: pa.Array = field(default_factory=lambda: NO_IDS)
    delisted: pa.Array = field(default_factory=lambda: NO_IDS)  # Gone from the catalogue file.
    # Of a known item, an empty cell and a vector of zeros change nothing.
    added: pa.Table = field(default_factory=lambda: pa.table({"item_id": NO_IDS}))
    vectors: ItemVectors = field(default_factory=lambda: ItemVectors(torch.zeros(0, 0), ""))

    @property
    def unavailable(self) -> pa.Array:
        delisted = self.delisted
        if len(self.added):  # An item that is described by hand is back.
            described = pc.coalesce(self.added["text"], self.added["title"]).is_valid()
            delisted = without(delisted, self.added["item_id"].filter(described))
        return pa.concat_arrays([self.hidden, self.out_of_stock, delisted])

    def over(self, other: "Amendments") -> "Amendments":
        """All that either hides by id. The other's stock and added items, where we have none."""
        return replace(
            self if len(self.added) else other,
            hidden=pa.concat_arrays([self.hidden, other.hidden]).unique().sort(),
            out_of_stock=self.out_of_stock if len(self.out_of_stock) else other.out_of_stock,
            delisted=pa.concat_arrays([self.delisted, other.delisted]).unique().sort(),
        )

    def adds_the_same_as(self, other: "Amendments") -> bool:
        return self.added.equals(other.added) and self.vectors.values.equal(other.vectors.values)

    def extend(self, snapshot: Snapshot) -> Snapshot:
        """With the added items. One that the snapshot has keeps its row and its events."""
        if not len(self.added):
            return snapshot
        items, values = patched(snapshot.items, served_columns(self.added)), snapshot.vectors.values
        new = len(items) - len(snapshot.items)
        values = torch.cat([values, values.new_zeros(new, values.shape[1])])
        if same_space(self.vectors.space, snapshot.vectors.space):
            rows = torch.from_numpy(rows_in(self.added["item_id"], items["item_id"]))
            given = self.vectors.values.any(1)
            values[rows[given]] = self.vectors.values[given]
        vectors = replace(snapshot.vectors, values=values)
        return replace(
            snapshot, items=items, vectors=vectors, activity=snapshot.activity.with_new_items(new)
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
        files = {name: folder / f"{name}.parquet" for name in LISTS}
        lists = {
            n: read_table(f)["item_id"].combine_chunks() for n, f in files.items() if f.exists()
        }
        vectors = ItemVectors.load(folder / "vectors.safetensors")
        vectors = replace(vectors, values=vectors.values.clone())  # No longer mapped.
        return cls(**lists, added=read_table(folder / "added.parquet"), vectors=vectors)


def patched(items: pa.Table, patches: pa.Table) -> pa.Table:
    """Each filled cell of a patch replaces its item's. Other items' patches are appended."""
    both, size = stack(items, patches), len(items)
    items, patches = both[:size], both[size:]
    own, columns = patches.take(pc.index_in(items["item_id"], patches["item_id"])), {}
    for name in both.column_names:
        cell = name.removesuffix(AS_LIST)  # Its list of values goes with it.
        given = own[cell if cell in own.column_names else name].is_valid()
        columns[name] = pc.if_else(given, own[name], items[name])
    new = patches.filter(pc.invert(pc.is_in(patches["item_id"], items["item_id"])))
    return pa.concat_tables([pa.table(columns, schema=both.schema), new])


def stack(first: pa.Table, second: pa.Table) -> pa.Table:
    """`second` takes the first's names and types. A value that does not fit its type is empty."""
    fields = {column_key(column.name): column for column in first.schema}
    columns = {}
    for own in second.schema:
        wanted = fields.get(column_key(own.name), own)
        cells = second[own.name]
        if own.type != wanted.type:
            cells = pa.array([_cast(cell, wanted.type) for cell in cells], wanted.type)
        columns[wanted.name] = cells
    return pa.concat_tables([first, pa.table(columns)], promote_options="default")


def column_key(name: str) -> tuple[str, bool, bool]:
    """Equal for the spellings of one column. `title_` is the user's, beside our own `title`."""
    return fold(name), name.removesuffix(AS_LIST).endswith("_"), name.endswith(AS_LIST)


def _cast(cell: pa.Scalar, kind: pa.DataType) -> object:
    try:
        return cell.cast(kind).as_py()
    except pa.ArrowException:
        return None
