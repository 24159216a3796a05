"""The embedded store: SQLite in a folder, which all the workers of one machine share.

Each step is one statement, so it is atomic, and gives up the interpreter's lock only once.
"""

import json
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from threading import local
from typing import Any

from filelock import FileLock

from fairsid.data.posted import Posted
from fairsid.errors import TransientError
from fairsid.live.erased import Erased
from fairsid.live.store import PAGE, EventStore, position_at

BUSY_SECONDS = 5
_TABLES = """
PRAGMA journal_mode = WAL;
CREATE TABLE events (
    position INTEGER PRIMARY KEY AUTOINCREMENT, user_id TEXT, item_id TEXT, time INTEGER,
    event TEXT, quantity REAL, price REAL, UNIQUE (time, user_id, item_id, event));
CREATE TABLE erased (number INTEGER PRIMARY KEY, hash TEXT UNIQUE, key TEXT);
"""
_ERASURES = "SELECT coalesce(max(number), 0) FROM erased"
_FIELDS = ", ".join(f"json_extract(value, '$[{n}]')" for n in range(1, len(Posted._fields)))
_APPEND = f"""
INSERT OR IGNORE INTO events
SELECT key + max(?, 1 + (SELECT coalesce(max(seq), 0) FROM sqlite_sequence)), {_FIELDS}
FROM json_each(?) WHERE ({_ERASURES}) = ?"""
_READ = f"""
SELECT json_group_array(json_array({", ".join(Posted._fields)})), ({_ERASURES})
FROM (SELECT * FROM events WHERE position > ? ORDER BY position LIMIT {PAGE})"""


class SqliteStore(EventStore):
    """Its file is made by the first write."""

    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self.file, self._thread = Path(folder).absolute() / "events.sqlite", local()

    def _append(self, events: Sequence[Posted], erasures: int) -> bool:
        self._run(_APPEND, position_at(time.time()), json.dumps(events), erasures, create=True)
        return self._run(_ERASURES) == [(erasures,)]

    def _read(self, after: int) -> tuple[list[Posted], int]:
        [(page, erasures)] = self._run(_READ, after) or [("[]", 0)]
        return sorted(map(Posted._make, json.loads(page))), erasures

    def _load_erased(self) -> Erased:
        rows = self._run("SELECT key, hash FROM erased")
        return Erased(rows[0][0], frozenset(row[1] for row in rows)) if rows else Erased()

    def _add_erased(self, users: Erased) -> None:
        insert = "INSERT OR IGNORE INTO erased (hash, key) SELECT value, ? FROM json_each(?)"
        self._run(insert, users.key, json.dumps(list(users.hashes)), create=True)

    def _delete(self, events: Sequence[Posted]) -> None:
        positions = json.dumps([event.position for event in events])
        self._run(
            "DELETE FROM events WHERE position IN (SELECT value FROM json_each(?))", positions
        )

    def _scrub(self) -> None:
        if self._run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise TransientError(f"The events in {self.address} are in use. Try again.")

    def _trim(self, before: int) -> None:
        old = f"SELECT position FROM events WHERE position < ? LIMIT {PAGE}"
        while self._run(old, before):  # In steps, so that no writer waits long.
            self._run(f"DELETE FROM events WHERE position IN ({old})", before)

    def _run(self, statement: str, *values: object, create: bool = False) -> list[Any]:
        try:
            if not hasattr(self._thread, "db"):
                if not self.file.exists():
                    if not create:
                        return []
                    self._create()
                db = sqlite3.connect(self.file, timeout=BUSY_SECONDS, isolation_level=None)
                db.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
                self._thread.db = db
            return self._thread.db.execute(statement, values).fetchall()
        except (sqlite3.Error, OSError) as error:
            raise TransientError(f"The event store in {self.address} failed: {error}") from error

    def _create(self) -> None:
        """Aside, so that no reader meets it without its tables."""
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.file.parent / ".lock"):
            if not self.file.exists():
                for leftover in self.file.parent.glob("*.sqlite*"):
                    leftover.unlink()
                db = sqlite3.connect(partial := self.file.with_name("partial.sqlite"))
                db.executescript(_TABLES)
                db.close()
                partial.replace(self.file)
