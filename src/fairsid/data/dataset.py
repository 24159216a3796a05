"""The inputs after reading and splitting, with ids replaced by indices."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from fairsid.data.counts.activity import Activity
from fairsid.data.events import NEVER, Events, Part, Requests
from fairsid.data.histories import NO_TIME, Queries
from fairsid.data.id_hashes import id_hashes, tuning_users
from fairsid.data.rejections import load_rejections, no_rejections, save_rejections
from fairsid.data.segments import Segments
from fairsid.ragged import Array

# Validation and test are twice as long as earlier windows, so their snapshot is refreshed once.
PERIODS = 2
# Tuning and the audit come back to a window's snapshots, so those of a modest catalogue are kept.
KEPT_SNAPSHOTS, KEPT_ITEMS = 5, 250_000  # The second is over all of them.
GIVEN_IDS = "given-ids.parquet"


class DatasetFacts(BaseModel):
    split_method: str
    trained_items: int  # Those with an event before the first window.
    items_before_test: int
    newest_training_time: int
    events: dict[str, int]
    hashes: dict[str, str]
    outcomes: list[str]  # Of the impressions, the click first.
    contexts: list[str]
    newest_time: int | None = None
    sampled_users: int | None = None  # If only so many users of each held-out part are scored.
    has_times: bool = True
    window_starts: list[int] = []  # Of a split by time. Validation and test are the last two.
    event_types: list[str] = []
    objective: list[str] = []  # The types that are predicted, or none for every event.
    categories: list[str] = []  # The catalogue's columns that features read.
    price: str | None = None
    user_attributes: list[str] = []
    posted_until: int = 0  # The position of the last posted event that was taken in.

    def has_the_ids_of(self, other: "DatasetFacts") -> bool:
        """Whether both were given the same Semantic IDs, or none."""
        return self.hashes.get("ids") == other.hashes.get("ids")

    @property
    def newest_time_before_test(self) -> int:
        """No later event has shaped the audited model."""
        return self.window_starts[-1] - 1 if self.window_starts else self.newest_training_time


@dataclass(frozen=True)
class Dataset:
    """Row i of `items` is item i: first the trained ones, last those that only test rows name."""

    items: pa.Table
    listed: Array  # [items] whether the catalogue file has it.
    user_ids: pa.Array
    events: Events
    impressions: pa.Table | None  # user, item, time, part, position, outcome:*, context:*
    facts: DatasetFacts
    segments: Segments = field(default_factory=Segments)
    rejections: pa.Table = field(default_factory=no_rejections)
    # The ids that the catalogue says are not available. That is as of now, so no model sees it.
    sold_out: pa.Array = field(default_factory=lambda: pa.nulls(0, pa.string()))
    given_ids: pa.Table | None = None  # As in Inputs.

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

    def one_step_later(self) -> "Dataset":
        """Validation trains, the test window validates, and nothing is tested."""
        tunes, shown, starts = tuning_users(id_hashes(self.user_ids)), self.impressions, []

        def later(user: Array, part: Array) -> Array:
            held_out = np.where(tunes[user], Part.TUNE, Part.FIT)
            return np.where(part == Part.TEST, held_out, Part.TRAIN).astype(np.int8)

        if shown:
            parts = later(shown["user"].to_numpy(), shown["part"].to_numpy())
            shown = shown.set_column(shown.column_names.index("part"), "part", [parts])
        if self.facts.window_starts:
            starts = [*self.facts.window_starts, NEVER]
        stepped = replace(
            self,
            events=replace(self.events, part=later(self.events.user, self.events.part)),
            impressions=shown,
            facts=self.facts.model_copy(update={"window_starts": starts}),
        )
        if starts:  # Counts go by time, not by part.
            vars(stepped)["activity_before"] = self.activity_before
        return stepped

    @cached_property
    def first_events(self) -> Events:
        """Those before every window. Only they shape item vectors and the first stages."""
        starts = self.facts.window_starts
        return self.events[self.events.time < starts[0]] if starts else self.events.training

    def periods(self, times: Array) -> Iterator[tuple[Array, Activity]]:
        """Groups of rows of `times`, each with the snapshot that was the newest then."""
        period = self.refreshes[1:].searchsorted(times, side="right")
        for index in np.unique(period):
            yield np.flatnonzero(period == index), self.activity_before(self.refreshes[index])

    def events_so_far(self, items: Array, times: Array) -> Array:
        """Each item's events, as the snapshot had them at the time beside it."""
        counts = np.zeros(len(items), np.int64)
        for rows, activity in self.periods(times):
            counts[rows] = activity.counts[items[rows]]
        return counts

    @cached_property
    def refreshes(self) -> Array:
        """Only a split by time has a clock that all users share. The others know only training."""
        if not (starts := self.facts.window_starts):
            return np.array([NEVER])
        moments, time = [starts], self.events.time
        for start, end in zip(starts[-2:], [starts[-1], NEVER], strict=True):
            if len(times := np.sort(time[(start <= time) & (time < end)])):
                moments.append(times[np.arange(PERIODS) * len(times) // PERIODS].tolist())
        return np.unique(np.concatenate(moments))

    @cached_property
    def activity_before(self) -> Callable[[int], Activity]:
        events = self.events if self.facts.window_starts else self.events.training
        # It does not refer back to the dataset, which is then freed at once.
        count, kept = self._counter(), min(KEPT_SNAPSHOTS, KEPT_ITEMS // len(self.items))
        return lru_cache(max(PERIODS, kept))(lambda time: count(events[events.time < time]))

    @property
    def final_activity(self) -> Activity:
        """At the end of the log, held-out events included."""
        return self._counter()(self.events)

    def _counter(self) -> Callable[[Events], Activity]:
        from fairsid.data.counts.counting import count_activity  # Serving does without SciPy.

        return partial(count_activity, listed=self.listed, segments=self._user_segments)

    @cached_property
    def _user_segments(self) -> Array:
        return self.segments.of_users(self.user_ids)

    def queries(self, requests: Requests) -> Queries:
        """What a model may know of them. With no windows, a request's time would be hindsight."""
        timed = self.facts.has_times and self.facts.window_starts
        now = requests.time if timed else np.full(len(requests), NO_TIME)
        return Queries(requests.histories, now, self._user_segments[requests.user])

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
        pq.write_table(pa.table(self.events.columns()), folder / "events.parquet")
        self.segments.save(folder)
        save_rejections(self.rejections, folder)
        pq.write_table(self.items, folder / "items.parquet")
        pq.write_table(pa.table({"listed": self.listed}), folder / "listed.parquet")
        pq.write_table(pa.table({"item_id": self.sold_out}), folder / "sold-out.parquet")
        pq.write_table(pa.table({"user_id": self.user_ids}), folder / "users.parquet")
        if self.impressions is not None:
            pq.write_table(self.impressions, folder / "impressions.parquet")
        (folder / GIVEN_IDS).unlink(missing_ok=True)
        if self.given_ids is not None:
            pq.write_table(self.given_ids, folder / GIVEN_IDS)
        (folder / "facts.json").write_text(self.facts.model_dump_json(indent=2))

    @classmethod
    def load(cls, folder: Path) -> Self:
        events = pq.read_table(folder / "events.parquet")
        impressions, sold_out = folder / "impressions.parquet", folder / "sold-out.parquet"
        dataset = cls(
            pq.read_table(folder / "items.parquet"),
            pq.read_table(folder / "listed.parquet")["listed"].to_numpy(),
            pq.read_table(folder / "users.parquet")["user_id"].combine_chunks(),
            Events(**{name: events[name].to_numpy() for name in events.column_names}),
            pq.read_table(impressions) if impressions.exists() else None,
            DatasetFacts.model_validate_json((folder / "facts.json").read_text()),
            Segments.load(folder),
            load_rejections(folder),
            given_ids=pq.read_table(folder / GIVEN_IDS) if (folder / GIVEN_IDS).exists() else None,
        )
        if not sold_out.exists():
            return dataset
        return replace(dataset, sold_out=pq.read_table(sold_out)["item_id"].combine_chunks())


def content_hash(*arrays: Array) -> str:
    digest = sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
