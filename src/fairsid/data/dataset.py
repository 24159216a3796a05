"""The inputs after reading and splitting, with ids replaced by indices."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from fairsid.data.activity import Activity
from fairsid.data.events import NEVER, Events, Part, Requests
from fairsid.ragged import Array

if TYPE_CHECKING:
    from fairsid.data.activity_log import ActivityLog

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
    newest_time: int | None = None
    sampled_users: int | None = None  # If only so many users of each held-out part are scored.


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
        period = self._refreshes[1:].searchsorted(times, side="right")
        for index in np.unique(period):
            yield np.flatnonzero(period == index), self._activity_log.before(self._refreshes[index])

    def events_so_far(self, items: Array, times: Array) -> Array:
        """Each item's events, as the snapshot had them at the time beside it."""
        counts = np.zeros(len(items), np.int64)
        for rows, activity in self.periods(times):
            counts[rows] = activity.counts[items[rows]]
        return counts

    @cached_property
    def _refreshes(self) -> Array:
        if self.facts.split_method != "time":
            return np.array([NEVER])
        part, moments = self.events.part, [np.array([self.facts.newest_training_time + 1])]
        for window in ((part == Part.TUNE) | (part == Part.FIT), part == Part.TEST):
            times = np.sort(self.events.time[window])
            moments.append(times[:: max(1, -(-len(times) // REFRESHES))])
        return np.unique(np.concatenate(moments))

    @property
    def final_activity(self) -> Activity:
        """At the end of the log, held-out events included."""
        by_time = self.facts.split_method == "time"
        return (self._activity_log if by_time else self._log_of(self.events)).before()

    @cached_property
    def activity_after_training(self) -> Activity:
        return self._activity_log.before(self._refreshes[0])

    @cached_property
    def _activity_log(self) -> "ActivityLog":
        """Only a split by time has a clock that all users share. The others know only training."""
        by_time = self.facts.split_method == "time"
        return self._log_of(self.events if by_time else self.events.training)

    def _log_of(self, events: Events) -> "ActivityLog":
        from fairsid.data.activity_log import ActivityLog  # Serving does without SciPy.

        return ActivityLog(events, self.listed)

    def all_requests(self, part: Part) -> Requests:
        """Those of the sampled users. Users are in a shuffled order, so the first are a sample."""
        requests = self.events.requests(part)
        returning = np.unique(requests.with_history().user)
        limit = self.facts.sampled_users
        if limit is None or len(returning) <= limit:
            return requests
        return requests[requests.user < returning[limit]]

    def requests(self, part: Part) -> Requests:
        """Those that have a history."""
        return self.all_requests(part).with_history()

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
