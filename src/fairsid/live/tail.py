"""The events that no snapshot holds yet, as one worker keeps them in memory."""

import logging
from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter
from threading import Lock

from fairsid.data.posted import Posted
from fairsid.errors import TransientError
from fairsid.live.store import EventStore

MAX_EVENTS = 10**6  # Past this, the older half waits in the store for the next refresh.

logger = logging.getLogger(__name__)


class Tail:
    def __init__(self, store: EventStore, after: int = 0) -> None:
        self.store, self.problem = store, ""
        self.events: list[Posted] = []  # It is replaced whenever it loses one.
        self._by_user: dict[str, list[Posted]] = {}
        self._position, self._erasures, self._reading = after, 0, Lock()

    def of_user(self, user_id: str) -> Sequence[Posted]:
        return self._by_user.get(user_id, ())

    def catch_up(self, retry: bool = False) -> None:
        """With all that any worker has accepted. After a failure, only a retry waits for it."""
        if self.problem and not retry:
            return
        with self._reading:
            if self.problem and not retry:
                return
            try:
                for page in self.store.read(self._position):
                    self._take(page)
            except TransientError as error:
                if not self.problem:
                    logger.error("%s", error)
                self.problem = str(error)
                return
            self.problem, erased = "", self.store.erased
            if len(erased) != self._erasures:
                gone = {user_id for user_id in self._by_user if user_id in erased}
                self._keep([event for event in self.events if event.user_id not in gone])
                self._erasures = len(erased)

    def drop_until(self, position: int) -> None:
        with self._reading:
            if self.events and self.events[0].position <= position:
                self._keep(after(self.events, position))

    def _take(self, page: list[Posted]) -> None:
        for event in page:
            self._by_user.setdefault(event.user_id, []).append(event)
        self.events += page
        self._position = page[-1].position
        if len(self.events) > MAX_EVENTS:
            logger.warning("Over %d events are newer than the snapshot. Refresh it.", MAX_EVENTS)
            self._keep(self.events[-MAX_EVENTS // 2 :])

    def _keep(self, events: list[Posted]) -> None:
        by_user: dict[str, list[Posted]] = {}
        for event in events:
            by_user.setdefault(event.user_id, []).append(event)
        self.events, self._by_user = events, by_user


def after(events: list[Posted], position: int) -> list[Posted]:
    return events[bisect_right(events, position, key=attrgetter("position")) :]
