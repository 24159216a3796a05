"""One run at a time in a workspace."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fairsid.errors import FairsidError


@contextmanager
def locked(root: Path, wait: bool = False) -> Iterator[None]:
    """A thread that holds it may take it again, as a flow does under its command."""
    lock = FileLock(root.resolve() / ".fairsid" / "lock", is_singleton=True)
    try:
        lock.acquire(blocking=wait)
    except Timeout:
        raise FairsidError(f"Another run is at work in {root}. Wait for it to end.") from None
    try:
        yield
    finally:
        lock.release()
