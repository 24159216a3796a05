"""A snapshot: what changes daily. Any bundle can be served with any snapshot."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from fairsid.data.activity import Activity, Neighbours
from fairsid.data.dataset import Dataset
from fairsid.ragged import Array, Ragged
from fairsid.serving.manifest import seal, verify
from fairsid.tensor_files import load_tensors, save_tensors
from fairsid.tokenizer.vectors import ItemVectors

NOT_SERVED = ("text", "vector")


@dataclass(frozen=True)
class Snapshot:
    items: pa.Table  # The catalogue: item_id, title and attributes.
    vectors: ItemVectors
    activity: Activity
    user_ids: pa.Array
    histories: Ragged  # For each user, rows of `items`, oldest first.
    newest_time: int | None = None  # Of the log's last event.

    @classmethod
    def of(cls, dataset: Dataset, vectors: ItemVectors) -> Self:
        """The state at the end of the log, held-out events included."""
        users = np.unique(dataset.events.user)
        return cls(
            served_columns(dataset.items),
            vectors,
            replace(dataset.final_activity, unknown=None),
            dataset.user_ids.take(users),
            dataset.events.histories(users),
            int(dataset.events.time.max()),
        )

    @cached_property
    def item_ids(self) -> pa.Array:
        return self.items["item_id"].combine_chunks()

    def with_users(self, kept: Array) -> Self:
        """kept: [users] bool."""
        return replace(self, user_ids=self.user_ids.filter(kept), histories=self.histories[kept])

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(self.items, folder / "items.parquet")
        pq.write_table(pa.table({"user_id": self.user_ids}), folder / "users.parquet")
        self.vectors.save(folder / "vectors.safetensors")
        neighbours = reduce(add, self.activity.neighbours)
        arrays = {
            "counts": self.activity.counts,
            "recent_counts": self.activity.recent_counts,
            "neighbour_items": neighbours.items.astype(np.int32, copy=False),
            "neighbour_weights": neighbours.weights,
            "neighbour_lengths": neighbours.lengths,
            "history_items": self.histories.pairs()[1],
            "history_lengths": self.histories.lengths,
        }
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        save_tensors(folder / "events.safetensors", tensors, newest_time=self.newest_time)
        seal(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        verify(folder)
        tensors, facts = load_tensors(folder / "events.safetensors")
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        neighbours = Neighbours(
            arrays["neighbour_items"], arrays["neighbour_weights"], arrays["neighbour_lengths"]
        )
        return cls(
            read_table(folder / "items.parquet"),
            ItemVectors.load(folder / "vectors.safetensors"),
            Activity(arrays["counts"], arrays["recent_counts"], (neighbours,)),
            read_table(folder / "users.parquet")["user_id"].combine_chunks(),
            Ragged.from_lengths(arrays["history_items"], arrays["history_lengths"]),
            facts.get("newest_time"),
        )


def served_columns(items: pa.Table) -> pa.Table:
    return items.select([name for name in items.column_names if name not in NOT_SERVED])


def read_table(path: Path) -> pa.Table:
    return pq.ParquetFile(path).read()  # `pq.read_table` would import pandas.
