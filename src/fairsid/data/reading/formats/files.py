"""A user's file, unpacked and under a name that DuckDB can be given."""

import gzip
import shutil
import zlib
from pathlib import Path

from fairsid.errors import InputError

MAX_EXPANSION = 200
_ALWAYS_UNPACKED_BYTES = 100_000_000
_BLOCK_BYTES = 1 << 20


def first_bytes(path: Path, count: int = 4) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def unpack(path: Path, target: Path) -> Path:
    """Give the file a name of our own, since DuckDB reads * and [ in a path as a pattern."""
    if path.is_file() and first_bytes(path, 2) != b"\x1f\x8b":
        try:
            target.symlink_to(path.resolve())
        except OSError:  # Windows lets few users make links.
            shutil.copyfile(path, target)
        return target
    limit = max(_ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * path.stat().st_size)
    try:
        with gzip.open(path) as packed, target.open("wb") as plain:
            while block := packed.read(_BLOCK_BYTES):
                plain.write(block)
                if plain.tell() > limit:
                    raise InputError(
                        f"{path.name} unpacks to over {MAX_EXPANSION} times its size, "
                        "which is the limit. Unpack it first."
                    )
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path.name} is damaged or cut short ({error}). Copy it again.") from None
    return target
