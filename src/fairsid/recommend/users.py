"""From requests to what the features know of their users: what is stored, and what is given."""

import re
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from operator import itemgetter

import numpy as np

from fairsid.data.event_types import MAX_TYPES, NO_EVENT, type_name
from fairsid.data.events import NEVER
from fairsid.data.histories import NO_TIME, NO_TYPE, Histories, Queries
from fairsid.data.posted import Posted, counts, held_by, turns_down
from fairsid.data.rejections import RejectedItems
from fairsid.id_index import IdIndex, as_read
from fairsid.ragged import Array
from fairsid.recommend.messages import AudienceRequest, Event, ListRequest, Request
from fairsid.store.snapshot import Snapshot

Columns = tuple[Array, Array, Array, Array]  # Items, times, types and quantities.
PostedBy = Callable[[str], Sequence[Posted]]  # A user's posted events, in the store's order.
MAX_POSTED = 1000  # Of one user. Earlier ones wait for the next snapshot.


def now_of(request: ListRequest | AudienceRequest) -> int:
    """In milliseconds."""
    return round(1000 * (int(time.time()) if request.now is None else request.now))


class Users:
    def __init__(
        self,
        snapshot: Snapshot,
        items: IdIndex,
        posted: PostedBy | None = None,
        counted_types: Iterable[str] = (),
    ) -> None:
        """counted_types: `data.event_types`."""
        self.snapshot, self.items, self.posted = snapshot, items, posted
        self._counts = lru_cache(MAX_TYPES)(partial(counts, wanted=counted_types))
        self.stored, self.described = (
            IdIndex(snapshot.user_ids),
            IdIndex(snapshot.segments.user_ids),
        )
        self.types = {name: number for number, name in enumerate(snapshot.event_types)}
        self.rejected = RejectedItems(snapshot.rejections, snapshot.item_ids)

    def stored_items(self, user_id: str) -> Array:
        return self._stored(user_id)[0]

    def unknown_events(self, request: Request) -> list[str]:
        if not request.history:
            return []
        given = {entry.event for entry in request.history or () if isinstance(entry, Event)}
        return sorted(name for name in given if name and self._type(name) is None)

    def turned_down(self, request: Request, with_seen: bool) -> list[int]:
        """The items that the user disliked and, with the seen ones, those sent back."""
        user = -1 if request.user_id is None else self.rejected.users.row(request.user_id)
        others = [its for its in self._posted(request.user_id) if not self._counts(its.event)]
        names = {n for n in self.unknown_events(request) if turns_down(type_name(n), with_seen)}
        if user < 0 and not (names or others):
            return []
        events = (entry for entry in request.history or () if isinstance(entry, Event))
        given = self.items.rows([entry.item_id for entry in events if entry.event in names])
        given += self.items.rows([e.item_id for e in others if turns_down(e.event, with_seen)])
        stored = self.rejected.of(np.array([user]), with_seen).row(0).tolist() if user >= 0 else []
        return stored + [row for row in given if row >= 0]

    def queries(self, requests: Sequence[Request], times: list[int]) -> Queries:
        rows = list(map(self._history, requests))
        bounds = np.array([*accumulate((len(row[0]) for row in rows), initial=0)])
        table = self.snapshot.segments
        items, *columns = map(np.concatenate, zip(*rows, strict=True))
        histories = Histories(items, bounds[:-1], bounds[1:], *columns)
        known = [
            -1 if request.user_id is None else self.described.row(request.user_id)
            for request in requests
        ]
        segments = table.of_rows(np.array(known))
        for row, request in enumerate(requests):
            for attribute, segment in table.of_values(request.user).items() if request.user else ():
                segments[row, attribute] = segment
        return Queries(histories, np.array(times), segments)

    def with_posted(
        self, user_ids: Sequence[str], until: float = np.inf
    ) -> tuple[Histories, Array]:
        """Their whole histories, and each entry's position in the store, or 0 for a stored one."""
        snapshot, rows = self.snapshot, np.array(self.stored.rows(user_ids))
        stored = snapshot.histories[rows[rows >= 0]]
        at, owners = stored.indices(), np.flatnonzero(rows >= 0).repeat(stored.lengths)
        parts = stored.values, stored.times, stored.types, stored.quantities
        old = [owners, *(part[at] for part in parts), np.zeros(len(at), np.int64)]
        new = self._posted_columns(user_ids, until)
        if snapshot.has_times and (early := new[2] < (snapshot.newest_time or 0) + 1000).any():
            # The export may have brought them before they were posted.
            ours, theirs = (
                [its[0] * len(self.items.ids) + its[1], *its[2:4]] for its in (new, old)
            )
            lacking = ~(early & held_by(ours, theirs))
            new = [column[lacking] for column in new]
        owners, items, times, types, quantities, positions = (
            np.concatenate(both, dtype=both[0].dtype) for both in zip(old, new, strict=True)
        )
        order = np.lexsort((times if snapshot.has_times else positions, owners))
        lengths = np.bincount(owners, minlength=len(user_ids))
        columns = times[order], types[order], quantities[order]
        ends = lengths.cumsum()
        return Histories(items[order], ends - lengths, ends, *columns), positions[order]

    def _posted(self, user_id: str | None, until: float = np.inf) -> list[Posted]:
        if not (self.posted and user_id and (events := self.posted(as_read(user_id)))):
            return []
        first, last = (
            bisect_right(events, end, key=itemgetter(0))
            for end in (self.snapshot.posted_until, until)
        )
        return list(events[max(first, last - MAX_POSTED) : last])

    def _posted_columns(self, user_ids: Sequence[str], until: float) -> list[Array]:
        """Owners, `Columns` and positions. A type that the log lacks counts, with no type."""
        found = [
            (n, its)
            for n, user_id in enumerate(user_ids)
            for its in self._posted(user_id, until)
            if self._counts(its.event)
        ]
        rows, timed = self.items.rows([its.item_id for _, its in found]), self.snapshot.has_times
        numbers = [
            (
                n,
                row,
                its.time if timed else NO_TIME,
                self.types.get(its.event, NO_TYPE),
                its.position,
            )
            for (n, its), row in zip(found, rows, strict=True)
        ]
        *first, positions = np.array(numbers, np.int64).reshape(-1, 5).T
        quantities = np.array([its.quantity for _, its in found], "f")
        return [column[first[1] >= 0] for column in (*first, quantities, positions)]

    def _stored(self, user_id: str | None) -> Columns:
        if user_id and self._posted(user_id):
            whole = self.with_posted([user_id])[0]
            return whole.values, whole.times, whole.types, whole.quantities

        row, stored = -1 if user_id is None else self.stored.row(user_id), self.snapshot.histories

        at = slice(stored.starts[row], stored.ends[row]) if row >= 0 else slice(0)

        return stored.values[at], stored.times[at], stored.types[at], stored.quantities[at]

    def _type(self, name: str | None) -> int | None:
        """None for one that the log does not count, or would not if it had types."""
        if name and self.types:
            return self.types.get(type_name(name))
        return None if name and re.fullmatch(NO_EVENT, type_name(name)) else NO_TYPE

    def _history(self, request: Request) -> Columns:
        stored = self._stored(request.user_id)
        if not request.history:
            return stored
        numbers: dict[str | None, int | None] = {}
        given = []
        for row, entry in zip(self.items.rows(request.history_ids), request.history, strict=True):
            name, seconds = (
                (None, None) if isinstance(entry, str) else (entry.event, entry.timestamp)
            )
            if name not in numbers:
                numbers[name] = self._type(name)
            if row >= 0 and numbers[name] is not None:
                given.append(
                    (row, NO_TIME if seconds is None else round(1000 * seconds), numbers[name])
                )
        table = np.array(given, np.int64).reshape(-1, 3).T
        added = *table[:2], table[2].astype(np.int8), np.full(len(given), np.nan, "f")
        whole = map(np.concatenate, zip(stored, added, strict=True)) if len(stored[0]) else added
        items, times, types, quantities = whole
        if (untimed := times == NO_TIME).all():
            return items, times, types, quantities
        # A bare entry is as late as it can be: at the next timed one's time, or else last.
        following = np.where(untimed, len(times), np.arange(len(times)))
        times = np.append(times, NEVER)[np.minimum.accumulate(following[::-1])[::-1]]
        order = np.argsort(times, kind="stable")
        return (
            items[order],
            np.where(times == NEVER, NO_TIME, times)[order],
            types[order],
            quantities[order],
        )
