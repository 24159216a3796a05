"""The inputs after reading and splitting, with ids replaced by indices."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from fairsid.data.activity import Activity, ActivityLog
from fairsid.data.events import NEVER, Events, Part, Requests
from fairsid.ragged import Array

# The activity is refreshed this many times in a window, as nightly snapshots would be.
REFRESHES = 32


class DatasetFacts(BaseModel):
    split_method: str
    trained_items: int
    items_before_test: int
    newest_training_time: int
    events: dict[str, int]
    hashes: dict[str, str]
    outcomes: list[str]  # Of the impressions, the click first.
    contexts: list[str]


@dataclass(frozen=True)
class Dataset:
    """Row i of `items` is item i: first the trained ones, last those that only test rows name."""

    items: pa.Table
    listed: Array  # [items] whether the catalogue file has it.
    user_ids: pa.Array
    events: Events
    impressions: pa.Table | None  # user, item, time, part, position, outcome:*, context:*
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

    def periods(self, times: Array) -> Iterator[tuple[Array, Activity]]:
        """Groups of rows of `times`, each with what was known when its first moment came."""
        starts = np.array([NEVER])
        if self.facts.split_method == "time":
            starts = np.unique(np.sort(times)[:: max(1, -(-len(times) // REFRESHES))])
        period = starts[1:].searchsorted(times, side="right")
        for index, start in enumerate(starts):
            yield np.flatnonzero(period == index), self._activity_log.before(start)

    @cached_property
    def activity_after_training(self) -> Activity:
        return next(self.periods(np.array([self.facts.newest_training_time + 1])))[1]

    @cached_property
    def _activity_log(self) -> ActivityLog:
        """Only a split by time has a clock that all users share. The others know only training."""
        by_time = self.facts.split_method == "time"
        return ActivityLog(self.events if by_time else self.events.training, self.listed)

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
