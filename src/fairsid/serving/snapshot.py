"""A snapshot: what changes daily. Any bundle can be served with any snapshot."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from fairsid.data.activity import Activity, ActivityLog
from fairsid.data.cooccurrence import Neighbours
from fairsid.data.dataset import Dataset
from fairsid.ragged import Ragged
from fairsid.serving.manifest import seal, verify
from fairsid.tensor_files import load_tensors, save_tensors
from fairsid.tokenizer.vectors import ItemVectors


@dataclass(frozen=True)
class Snapshot:
    items: pa.Table  # The catalogue: item_id, title and attributes.
    vectors: ItemVectors
    activity: Activity
    user_ids: pa.Array
    histories: Ragged  # For each user, rows of `items`, oldest first.

    @classmethod
    def of(cls, dataset: Dataset, vectors: ItemVectors) -> Self:
        """The state at the end of the log, held-out events included."""
        shown = [name for name in dataset.items.column_names if name not in ("text", "vector")]
        users = np.unique(dataset.events.user)
        return cls(
            dataset.items.select(shown),
            vectors,
            replace(ActivityLog(dataset.events, dataset.listed).before(), unknown=None),
            dataset.user_ids.take(users),
            dataset.events.histories(users),
        )

    @property
    def item_ids(self) -> pa.Array:
        return self.items["item_id"].combine_chunks()

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(self.items, folder / "items.parquet")
        pq.write_table(pa.table({"user_id": self.user_ids}), folder / "users.parquet")
        self.vectors.save(folder / "vectors.safetensors")
        arrays = {
            "counts": self.activity.counts,
            "recent_counts": self.activity.recent_counts,
            "neighbour_items": self.activity.neighbours.items.astype(np.int32),
            "neighbour_weights": self.activity.neighbours.weights,
            "neighbour_lengths": self.activity.neighbours.lengths,
            "history_items": self.histories.pairs()[1],
            "history_lengths": self.histories.lengths,
        }
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        save_tensors(folder / "events.safetensors", tensors)
        seal(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        verify(folder)
        tensors, _ = load_tensors(folder / "events.safetensors")
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        neighbours = Neighbours(
            arrays["neighbour_items"].astype(np.int64),
            arrays["neighbour_weights"],
            arrays["neighbour_lengths"],
        )
        return cls(
            pq.ParquetFile(folder / "items.parquet").read(),
            ItemVectors.load(folder / "vectors.safetensors"),
            Activity(arrays["counts"], arrays["recent_counts"], neighbours),
            pq.ParquetFile(folder / "users.parquet").read()["user_id"].combine_chunks(),
            Ragged.from_lengths(arrays["history_items"], arrays["history_lengths"]),
        )
