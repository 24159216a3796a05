"""A folder's format version and checksums."""

import json
import time
from functools import lru_cache
from hashlib import file_digest, sha256
from pathlib import Path

from fairsid.errors import FairsidError

FORMAT = 3  # The newest that is read.
MANIFEST, AUDIT = "manifest.json", "audit.json"
COARSEST_CLOCK = 2  # Seconds between a file system's timestamps.


def seal(folder: Path, layout: int = 1) -> None:
    """layout: the format that last changed this kind of folder, so that older replicas read it."""
    files = {
        path.name: checksum(path) for path in sorted(folder.iterdir()) if path.name != MANIFEST
    }
    (folder / MANIFEST).write_text(json.dumps({"format": layout, "files": files}, indent=2))


def verify(folder: Path) -> int:
    """Returns the folder's format."""
    try:
        manifest = json.loads((folder / MANIFEST).read_text())
        if manifest["format"] > FORMAT:
            raise FairsidError(
                f"{folder} has format {manifest['format']}, and this fairsid reads up to "
                f"{FORMAT}. Upgrade fairsid."
            )
        for name, expected in manifest["files"].items():
            if checksum(folder / name) != expected:
                raise FairsidError(f"{folder / name} is corrupt: its checksum does not match.")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise FairsidError(f"{folder} is damaged: {error}") from error
    return manifest["format"]


def is_sound(folder: Path) -> bool:
    try:
        verify(folder)
    except FairsidError:
        return False
    return True


def digest(folder: Path) -> str:
    """Equal for two sealed folders only if all their files are."""
    return sha256((folder / MANIFEST).read_bytes()).hexdigest()


def short_name(folder: Path) -> str:
    """What a snapshot or amendments are called, in a store and in a location."""
    return digest(folder)[:16]


def checksum(path: Path) -> str:
    """A process reads a file once while it stays as it is. Every write moves its `st_ctime`."""
    status = path.stat()
    if time.time() - status.st_ctime < COARSEST_CLOCK:  # A write in the same tick would not show.
        return _checksum.__wrapped__(path)
    return _checksum(path, status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(1024)
def _checksum(path: Path, *state: int) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
