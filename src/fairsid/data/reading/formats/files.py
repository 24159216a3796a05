"""A user's file, unpacked and under a name that DuckDB can be given."""

import bz2
import gzip
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from fairsid.errors import InputError

MAX_EXPANSION = 200
_ALWAYS_UNPACKED_BYTES = 100_000_000
_BLOCK_BYTES = 1 << 20
_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda path: pa.input_stream(path, "zstd"),
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}


def first_bytes(path: Path, count: int = 4) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def unpack(path: Path, target: Path) -> dict[str, Path]:
    """The files that it holds, by their names for the user. Only a zip archive holds several."""
    room, files = max(_ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * path.stat().st_size), {}
    try:
        for number, (name, packed) in enumerate(_members(path)):
            files[name] = Path(f"{target}-{number}")
            with packed, files[name].open("wb") as plain:
                while block := packed.read(_BLOCK_BYTES):
                    if (room := room - plain.write(block)) < 0:
                        raise InputError(
                            f"{path.name} unpacks to over {MAX_EXPANSION} times its size, "
                            "which is the limit. Unpack it first."
                        )
    except _DAMAGE as error:
        if getattr(error, "errno", None):  # The disk is at fault, and not the file.
            raise
        raise InputError(f"{path.name} is damaged or cut short ({error}). Copy it again.") from None
    except RuntimeError:
        raise InputError(
            f"{path.name} has a password, or a rare kind of compression. Unpack it first."
        ) from None
    if not files:  # DuckDB reads * and [ in a path as a pattern, so it gets a name of our own.
        try:
            target.symlink_to(path.resolve())
        except OSError:  # Windows lets few users make links.
            shutil.copyfile(path, target)
    return files or {path.name: target}


def _members(path: Path) -> Iterator[tuple[str, Any]]:
    start = first_bytes(path, 10)
    for magic, decompress in _DECOMPRESSORS.items():
        if re.match(magic, start):
            yield path.name, decompress(path)
    if start.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            for name in [] if _WORKBOOK_MEMBERS.intersection(names) else sorted(names):
                if not re.search(r"(^|/)(\.[^./]|__MACOSX/|_SUCCESS$|$)", name):  # No data.
                    yield f"{name} in {path.name}", archive.open(name)
