"""The inputs after reading and splitting, with ids replaced by indices."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from fairsid.data.events import NEVER, Events, Part, Requests
from fairsid.ragged import Array

# Recent counts are refreshed this many times in a window, as nightly snapshots would be.
REFRESHES = 32


class DatasetFacts(BaseModel):
    split_method: str
    trained_items: int
    items_before_test: int
    newest_training_time: int
    events: dict[str, int]
    hashes: dict[str, str]
    outcome: str | None


@dataclass(frozen=True)
class Period:
    """Some held-out moments, and what was known when the first of them came."""

    rows: Array
    recent_counts: Array
    unknown: Array  # [items] in no catalogue file and no event so far, so not recommendable.


@dataclass(frozen=True)
class Dataset:
    """Row i of `items` is item i: first the trained ones, last those that only test rows name."""

    items: pa.Table
    listed: Array  # [items] whether the catalogue file has it.
    user_ids: pa.Array
    events: Events
    impressions: pa.Table | None  # user, item, time, part, position, outcome
    facts: DatasetFacts

    def item_counts(self) -> Array:
        """[items] training events."""
        return self.events.training.item_counts(len(self.items))

    def before_test(self) -> "Dataset":
        """With no trace of the test window. Everything that is fitted or chosen sees only this."""
        items, shown = self.facts.items_before_test, self.impressions
        return replace(
            self,
            items=self.items[:items],
            listed=self.listed[:items],
            events=self.events[self.events.part != Part.TEST],
            impressions=shown and shown.filter(shown["part"].to_numpy() != Part.TEST),
        )

    def periods(self, times: Array) -> Iterator[Period]:
        """Only a split by time has a clock that all users share. The others know only training."""
        events, starts = self.events.training, np.array([NEVER])
        if self.facts.split_method == "time":
            events = self.events
            starts = np.unique(np.sort(times)[:: max(1, -(-len(times) // REFRESHES))])
        period = starts[1:].searchsorted(times, side="right")
        first_times = events.first_times(len(self.items))
        for index, start in enumerate(starts):
            unknown = (first_times >= start) & ~self.listed
            recent_counts = events.recent_counts(len(self.items), before=start)
            yield Period(np.flatnonzero(period == index), recent_counts, unknown)

    def requests(self, part: Part) -> Requests:
        """The requests of a part that have a history."""
        return self.events.requests(part).with_history()

    def save(self, folder: Path) -> None:
        columns = ("user", "item", "time", "basket", "part")
        events = pa.table({name: getattr(self.events, name) for name in columns})
        pq.write_table(events, folder / "events.parquet")
        pq.write_table(self.items, folder / "items.parquet")
        pq.write_table(pa.table({"listed": self.listed}), folder / "listed.parquet")
        pq.write_table(pa.table({"user_id": self.user_ids}), folder / "users.parquet")
        if self.impressions is not None:
            pq.write_table(self.impressions, folder / "impressions.parquet")
        (folder / "facts.json").write_text(self.facts.model_dump_json(indent=2))

    @classmethod
    def load(cls, folder: Path) -> Self:
        events = pq.read_table(folder / "events.parquet")
        impressions = folder / "impressions.parquet"
        return cls(
            pq.read_table(folder / "items.parquet"),
            pq.read_table(folder / "listed.parquet")["listed"].to_numpy(),
            pq.read_table(folder / "users.parquet")["user_id"].combine_chunks(),
            Events(**{name: events[name].to_numpy() for name in events.column_names}),
            pq.read_table(impressions) if impressions.exists() else None,
            DatasetFacts.model_validate_json((folder / "facts.json").read_text()),
        )


def content_hash(*arrays: Array) -> str:
    digest = sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
