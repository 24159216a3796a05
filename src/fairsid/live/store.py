"""What every store of posted events does. It keeps them in order, and each only once."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from fairsid.data.events import DAY
from fairsid.data.posted import Posted
from fairsid.errors import InputError
from fairsid.live.erased import Erased

# A position is the millisecond of arrival times this, plus a count. So positions go on rising
# when a store is replaced, and they tell each event's age.
PER_MILLISECOND = 10**6
PAGE = 10_000


def position_at(seconds: float) -> int:
    return int(1000 * seconds) * PER_MILLISECOND


class EventStore(ABC):
    """Any thread may call it. A failure is a `TransientError`."""

    def __init__(self, address: str) -> None:
        self.address, self.erased = address, Erased()

    def append(self, events: Sequence[Posted]) -> None:
        """They are stored once this returns, but for repeats and erased users' events."""
        while True:
            erased = self.erased
            if self._append([its for its in events if its.user_id not in erased], len(erased)):
                return
            self.erased = self._load_erased()

    def read(self, after: int = 0) -> Iterator[list[Posted]]:
        """Page by page, to the end. It also brings `erased` up to date."""
        while True:
            page, erasures = self._read(after)
            if erasures != len(self.erased):
                self.erased = self._load_erased()
            if kept := [its for its in page if its.user_id not in self.erased]:
                yield kept
            if len(page) < PAGE:
                return
            after = page[-1].position

    def erase(self, users: Erased) -> None:
        """Delete their events, and drop any that are posted later."""
        known = self._load_erased()
        if known.hashes and known.key != users.key:
            raise InputError(
                f"The events in {self.address} belong to another workspace, which erased users "
                "there. Give each workspace its own serve.events."
            )
        self._add_erased(users)
        self.erased = self._load_erased()
        after = 0
        while page := self._read(after)[0]:
            self._delete([its for its in page if its.user_id in self.erased])
            after = page[-1].position
        self._scrub()

    def knows(self, users: Erased) -> bool:
        return users.hashes <= self._load_erased().hashes

    def expire(self, days: float) -> None:
        """Delete the events that arrived longer ago."""
        self._trim(max(0, position_at(time.time() - days * DAY / 1000)))

    @abstractmethod
    def _append(self, events: Sequence[Posted], erasures: int) -> bool:
        """All of them, or none and False if the number of erased users is no longer this."""

    @abstractmethod
    def _read(self, after: int) -> tuple[list[Posted], int]:
        """A page, and the number of erased users."""

    @abstractmethod
    def _load_erased(self) -> Erased: ...

    @abstractmethod
    def _add_erased(self, users: Erased) -> None: ...

    @abstractmethod
    def _delete(self, events: Sequence[Posted]) -> None: ...

    @abstractmethod
    def _scrub(self) -> None:
        """Take what was deleted out of the store's files."""

    @abstractmethod
    def _trim(self, before: int) -> None: ...
