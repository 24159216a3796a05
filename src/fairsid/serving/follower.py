"""Keep a Recommender up to date. A new part is loaded and warmed before any request sees it."""

import logging
import time
from collections.abc import Callable, Iterable
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

import torch

from fairsid.errors import FairsidError
from fairsid.live.counts import LiveCounts
from fairsid.live.tail import Tail
from fairsid.recommend.recommender import Recommender
from fairsid.recommend.rows import ROWS_FILE, Rows, stored_rows
from fairsid.store.amendments import Amendments
from fairsid.store.bundle import Bundle
from fairsid.store.location import Location
from fairsid.store.snapshot import Snapshot
from fairsid.store.store import Pointer, Store, from_a_copy

PARTS = ("amendment", "model", "rows", "snapshot", "counts")
RETRY_SECONDS = 10
# Counting posted events takes about this share of a worker's time, and happens at least so often.
COUNTING_SHARE, MAX_COUNTING_PAUSE = 0.04, 30

logger = logging.getLogger(__name__)


class Follower:
    """Each part is followed on its own, so a corrupt champion cannot hold up a recall."""

    def __init__(
        self,
        store: Store,
        model: str,
        device: torch.device,
        location: Location | None = None,
        tail: Tail | None = None,
    ) -> None:
        """location: where snapshots and amendments come from after the store's own."""
        self.store, self.device, self.follows_champion = store, device, model == "champion"
        self.location = location or Location(str(store.folder))
        snapshot, amendments = store.snapshot(), store.amendments()
        version = store.resolve(model)
        self.loaded = {
            "amendment": amendments and amendments.name,
            "model": version,
            "rows": None,
            "snapshot": snapshot.name,
            "counts": None,
        }
        self.tail, self._posted, self._count_at = tail, tail.of_user if tail else None, 0.0
        self._counts: LiveCounts | None = None
        self.counted_until = 0
        first = self._bundle(version), from_a_copy(snapshot, Snapshot.load)
        later = Amendments.load(amendments), Rows.load(store.root)
        self.recommender, self._rows = (
            warmed(Recommender(*first, version, *later, self._posted)),
            "",
        )
        self.problems: dict[str, str] = {}
        self.followed: set[str] = set()  # The parts that have been up to date at least once.
        self._retries: dict[tuple[str, object], float] = {}
        self._swapping = Lock()

    def poll(self, parts: Iterable[str] = PARTS) -> None:
        """Amendments may be looked at in a thread of their own, so that no load delays them."""
        for part in parts:
            wanted = None
            try:
                wanted = self._wanted(part)
                if time.monotonic() < self._retries.get((part, wanted), 0):
                    continue
                if wanted not in (None, self.loaded[part]):
                    self._swap(part, str(wanted))
                    self.loaded[part] = wanted
                    if part != "counts":
                        logger.info("Now serving %s %s.", part, wanted)
                self.problems.pop(part, None)
                self.followed.add(part)
            except Exception as error:  # Whatever it is, the old part goes on serving.
                if self.problems.get(part) != str(error):
                    logger.error("Keeping %s %s: %s", part, self.loaded[part], error)
                self.problems[part] = str(error)
                if wanted and part != "amendment":
                    self._retries[part, wanted] = time.monotonic() + RETRY_SECONDS

    def _swap(self, part: str, name: str) -> None:
        if part == "amendment":
            amendments = self._fetched("amendment", name, Amendments.load)
            with self._swapping:
                self.recommender = warmed(self.recommender.amended(amendments))
            return
        if part == "rows":
            self.recommender.with_rows(rows := Rows.parse(self._rows)).check_rows()
            with self._swapping:
                self.recommender = self.recommender.with_rows(rows)
            return
        start = time.thread_time()
        fresh = warmed(self._counted(self._with(part, name)))
        with self._swapping:
            latest = self.recommender.amendments
            self.recommender = fresh if latest is fresh.amendments else fresh.amended(latest)
        self.counted_until = self._counts.until if self._counts else 0
        if part == "counts":
            pause = min((time.thread_time() - start) / COUNTING_SHARE, MAX_COUNTING_PAUSE)
            self._count_at = time.monotonic() + pause

    def _counted(self, recommender: Recommender) -> Recommender:
        if self.tail is None:
            return recommender
        if not (self._counts and self._counts.holds_for(recommender)):
            self._counts = LiveCounts(recommender, self.tail)
        activity = self._counts.activity()
        return (
            recommender
            if activity is recommender.snapshot.activity
            else recommender.as_of(activity)
        )

    def _wanted_counts(self) -> str | None:
        """Added items make a new recommender, which has not counted the events."""
        events = self.tail.events if self.tail else []
        if time.monotonic() < self._count_at or not (
            self.tail and (events or self.loaded["counts"])
        ):
            return None
        last = events[-1].position if events else 0
        return f"{last}, {len(self.tail.store.erased)}, {self.loaded['amendment']}"

    def _wanted(self, part: str) -> int | str | None:
        if part == "model":
            return self.store.champion() if self.follows_champion else None
        if part == "counts":
            return self._wanted_counts()
        if part == "rows":  # With none, as while an editor writes the file, the old ones stay.
            self._rows = self.location.read(ROWS_FILE) or stored_rows(self.store.root)
            return sha256(self._rows.encode()).hexdigest()[:16] if self._rows else None
        name = self.location.current("snapshot" if part == "snapshot" else "amendment")
        if name is None and part == "snapshot":
            raise FairsidError(f"{self.location.address} holds no snapshot.")
        return name

    def _with(self, part: str, name: str) -> Recommender:
        now = self.recommender
        later = now.amendments, now.rows, self._posted
        if part == "snapshot":
            snapshot = self._fetched("snapshot", name, Snapshot.load)
            return Recommender(now.bundle, snapshot, now.version, *later)
        if part == "model":
            return Recommender(self._bundle(int(name)), now.unamended, int(name), *later)
        return now

    def _bundle(self, version: int) -> Bundle:
        return from_a_copy(self.store.bundle(version), partial(Bundle.load, device=self.device))

    def _fetched[T](self, pointer: Pointer, name: str, load: Callable[[Path], T]) -> T:
        with TemporaryDirectory() as scratch:  # Mapped files outlive their names.
            self.location.fetch(pointer, name, folder := Path(scratch) / name)
            return load(folder)


def warmed(recommender: Recommender) -> Recommender:
    """It has answered each kind of request, so its tables are built and it is known to work."""
    item_id = recommender.snapshot.item_ids[0].as_py()
    recommender.recommend("", history=[item_id])
    recommender.recommend(basket=[item_id])
    recommender.recommend()
    _ = recommender.snapshot.activity.bands
    return recommender
