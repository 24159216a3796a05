"""One writer at a time in a store. It is held for moments, so a rollback never waits for a run."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock

from fairsid.store.store import Store, sweep


@contextmanager
def writing(store: Store) -> Iterator[None]:
    store.folder.mkdir(exist_ok=True)
    lock = FileLock(store.folder.resolve() / ".lock", is_singleton=True)
    with lock:
        if lock.lock_counter == 1:
            sweep(store.folder)
        yield
