"""A snapshot: what changes daily. Any bundle can be served with any snapshot."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from fairsid.data.counts.activity import AVERAGES, NEIGHBOURS, TOTALS, Activity, Neighbours
from fairsid.data.dataset import Dataset
from fairsid.data.histories import Histories, Queries
from fairsid.data.rejections import load_rejections, no_rejections, save_rejections
from fairsid.data.segments import Segments
from fairsid.ragged import Array, Ragged
from fairsid.ranking.carts.fitting import fit_carts
from fairsid.ranking.carts.record import Carts
from fairsid.store.manifest import seal, verify
from fairsid.tensor_files import load_tensors, save_tensors
from fairsid.tokenizer.vectors import ItemVectors

NOT_SERVED = ("text", "vector")
CARTS = "baskets.safetensors"


@dataclass(frozen=True)
class Snapshot:
    items: pa.Table  # The catalogue: item_id, title and attributes.
    vectors: ItemVectors
    activity: Activity
    user_ids: pa.Array
    histories: Histories  # For each user, rows of `items`, oldest first.
    has_times: bool = False
    event_types: list[str] = field(default_factory=list)
    segments: Segments = field(default_factory=Segments)
    rejections: pa.Table = field(default_factory=no_rejections)
    # It takes seconds, so a snapshot that is neither saved nor asked about a cart never calls it.
    find_carts: Callable[[], Carts | None] = lambda: None
    posted_until: int = 0  # It holds the posted events up to this position.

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
            dataset.facts.has_times,
            dataset.facts.event_types,
            dataset.segments,
            dataset.rejections,
            cache(partial(fit_carts, dataset, dataset.events, vectors)),
            dataset.facts.posted_until,
        )

    @property
    def carts(self) -> Carts | None:
        """None where the log has too few baskets to learn from."""
        return self.find_carts()

    def with_carts(self, carts: Carts | None) -> Self:
        return replace(self, find_carts=lambda: carts)

    @cached_property
    def item_ids(self) -> pa.Array:
        return self.items["item_id"].combine_chunks()

    @property
    def newest_time(self) -> int | None:
        """Of the log's last event."""
        return self.activity.newest_time

    @property
    def users(self) -> tuple[pa.Array, Histories, pa.Table]:
        return self.user_ids, self.histories, self.rejections

    def queries(self, now: int) -> Queries:
        """Of every stored user."""
        return Queries(
            self.histories, np.full(len(self.user_ids), now), self.segments.of_users(self.user_ids)
        )

    def without_users(self, among: Callable[[pa.Array], Array]) -> Self:
        """among: which of some ids are to go, with all that is known of them."""
        kept, segments = ~among(self.user_ids), self.segments.only(~among(self.segments.user_ids))
        rejections = self.rejections.filter(~among(self.rejections["user_id"].combine_chunks()))
        users = {"user_ids": self.user_ids.filter(kept), "histories": self.histories[kept]}
        return replace(self, **users, segments=segments, rejections=rejections)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(self.items, folder / "items.parquet")
        pq.write_table(pa.table({"user_id": self.user_ids}), folder / "users.parquet")
        self.vectors.save(folder / "vectors.safetensors")
        self.segments.save(folder)
        save_rejections(self.rejections, folder)
        if self.carts:
            self.carts.save(folder / CARTS)
        activity = self.activity
        arrays = {"timeline": activity.timeline, "eras": activity.eras, **activity.columns}
        records: dict[str, Any] = {"favourites": activity.favourites, **activity.neighbours}
        for name, record in (records | {"history": self.histories.compact()}).items():
            arrays |= {f"{name}.{part.name}": getattr(record, part.name) for part in fields(record)}
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        facts = {"has_times": self.has_times, "event_types": self.event_types}
        facts |= {"posted_until": self.posted_until} if self.posted_until else {}
        save_tensors(folder / "events.safetensors", tensors, newest_time=self.newest_time, **facts)
        seal(folder, layout=3)

    @classmethod
    def load(cls, folder: Path) -> Self:
        layout = verify(folder)
        tensors, facts = load_tensors(folder / "events.safetensors")
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        activity, histories = (_from_format_1 if layout == 1 else _parts)(
            arrays, facts.get("newest_time")
        )
        return cls(
            read_table(folder / "items.parquet"),
            ItemVectors.load(folder / "vectors.safetensors"),
            activity,
            read_table(folder / "users.parquet")["user_id"].combine_chunks(),
            histories,
            facts.get("has_times", False),
            facts.get("event_types", []),
            Segments.load(folder),
            load_rejections(folder),
            posted_until=facts.get("posted_until", 0),
        ).with_carts(Carts.load(folder / CARTS) if (folder / CARTS).exists() else None)


def posted_until(folder: Path) -> int:
    return load_tensors(folder / "events.safetensors")[1].get("posted_until", 0)


def _parts(arrays: dict[str, Array], newest_time: int | None) -> tuple[Activity, Histories]:
    def record(kind: Any, name: str) -> Any:
        return kind(*(arrays[f"{name}.{part.name}"] for part in fields(kind)))

    arrays.setdefault("last_tenth", arrays["steady"])  # The nearest count that every one has.
    activity = Activity(
        {name: arrays[name] for name in (*TOTALS, *AVERAGES)},
        {name: record(Neighbours, name) for name in NEIGHBOURS},
        record(Neighbours, "favourites"),
        arrays["timeline"],
        arrays["eras"],
        newest_time,
    )
    return activity, record(Histories, "history")


def _from_format_1(arrays: dict[str, Array], newest_time: int | None) -> tuple[Activity, Histories]:
    """It has two counts, one kind of neighbours and no times. Those stand in for the rest."""
    counts, recent = arrays["counts"], arrays["recent_counts"]
    columns = dict.fromkeys(TOTALS, recent) | dict.fromkeys(("events", "users"), counts)
    columns |= dict.fromkeys(("returners", *AVERAGES), np.full(len(counts), np.nan, "f"))
    near = Neighbours(*(arrays[f"neighbour_{part}"] for part in ("items", "weights", "lengths")))
    neighbours = dict.fromkeys(NEIGHBOURS, Neighbours.none(len(counts))) | {"near": near}
    timeline, eras = np.zeros((len(counts), 1), np.uint8), np.zeros(0, np.int64)
    histories = Ragged.from_lengths(arrays["history_items"], arrays["history_lengths"])
    activity = Activity(columns, neighbours, Neighbours.none(0), timeline, eras, newest_time)
    return activity, Histories.bare(histories)


def served_columns(items: pa.Table) -> pa.Table:
    return items.select([name for name in items.column_names if name not in NOT_SERVED])


def read_table(path: Path) -> pa.Table:
    return pq.ParquetFile(path).read()  # `pq.read_table` would import pandas.
