"""From requests to what the features know of their users: what is stored, and what is given."""

import re
import time
from collections.abc import Sequence

import numpy as np

from fairsid.data.event_types import DISLIKED, NO_EVENT, UNDONE, type_name
from fairsid.data.events import NEVER
from fairsid.data.histories import NO_TIME, NO_TYPE, Histories, Queries
from fairsid.data.rejections import RejectedItems
from fairsid.id_index import IdIndex
from fairsid.ragged import Array
from fairsid.recommend.messages import AudienceRequest, Event, ListRequest, Request
from fairsid.store.snapshot import Snapshot

Columns = tuple[Array, Array, Array, Array]  # Items, times, types and quantities.


def now_of(request: ListRequest | AudienceRequest) -> int:
    """In milliseconds."""
    return round(1000 * (int(time.time()) if request.now is None else request.now))


class Users:
    def __init__(self, snapshot: Snapshot, items: IdIndex) -> None:
        self.snapshot, self.items = snapshot, items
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
        if user < 0 and not request.history:
            return []
        kinds = f"{DISLIKED}|{UNDONE}" if with_seen else DISLIKED
        names = {
            name for name in self.unknown_events(request) if re.fullmatch(kinds, type_name(name))
        }
        events = (entry for entry in request.history or () if isinstance(entry, Event))
        given = self.items.rows([entry.item_id for entry in events if entry.event in names])
        stored = self.rejected.of(np.array([user]), with_seen).row(0).tolist()
        return stored + [row for row in given if row >= 0]

    def queries(self, requests: Sequence[Request], times: list[int]) -> Queries:
        rows = list(map(self._history, requests))
        lengths, table = np.array([len(row[0]) for row in rows]), self.snapshot.segments
        items, *columns = map(np.concatenate, zip(*rows, strict=True))
        histories = Histories(items, lengths.cumsum() - lengths, lengths.cumsum(), *columns)
        known = [
            -1 if request.user_id is None else self.described.row(request.user_id)
            for request in requests
        ]
        segments = table.of_rows(np.array(known))
        for row, request in zip(segments, requests, strict=True):
            for attribute, segment in table.of_values(request.user or {}).items():
                row[attribute] = segment
        return Queries(histories, np.array(times), segments)

    def _stored(self, user_id: str | None) -> Columns:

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
        items, times, types, quantities = map(np.concatenate, zip(stored, added, strict=True))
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
