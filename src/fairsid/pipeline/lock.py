"""One run at a time in a workspace."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fairsid.errors import FairsidError


@contextmanager
def locked(root: Path, wait: bool = False) -> Iterator[None]:
    lock = FileLock(root / ".fairsid" / "lock", blocking=wait)
    try:
        lock.acquire()
    except Timeout:
        raise FairsidError(f"Another run is at work in {root}. Wait for it to end.") from None
    try:
        yield
    finally:
        lock.release()
