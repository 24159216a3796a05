"""Text files in UTF-8, with no byte-order mark and one kind of line end."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from bs4.dammit import UnicodeDammit

from fairsid.data.reading.formats.files import first_bytes
from fairsid.data.reading.reading import Reading
from fairsid.errors import InputError

MAX_LINE_BYTES = 2_000_000
_BLOCK_BYTES = 1 << 18
_STARTS_AS_UTF8 = re.compile(rb"[\0-\x7f]*+([\xc2-\xdf]|[\xe0-\xf4][\x80-\xbf])[\x80-\xbf]")


def blocks(path: Path) -> Iterator[bytes]:
    """Of whole lines, since a file may be larger than the memory."""
    with path.open("rb") as file:
        yield from iter(lambda: file.read(_BLOCK_BYTES) + file.readline(), b"")


def holds(path: Path, mark: bytes) -> bool:
    return any(mark in block for block in blocks(path))


def refuse_long_lines(path: Path, name: str) -> None:
    """DuckDB would pass over a very long line without a word."""
    offset = 0
    for block in blocks(path):
        offset += len(block)
        if len(block) - block.rfind(b"\n", 0, -1) > MAX_LINE_BYTES + 2:
            raise InputError(
                f"{name}, line {line_at(path, offset - 1)}: longer than the limit of "
                f"{MAX_LINE_BYTES:,} bytes.\nShorten or remove the line."
            )


def line_at(path: Path, offset: int) -> int:
    with path.open("rb") as file:
        return 1 + file.read(offset).count(b"\n")


def as_utf8(reading: Reading, kind: str, name: str, path: Path) -> Path:
    # One setting serves every file, so it yields to Unicode, which is unmistakable.
    legacy, encoding = (reading.settings.encoding or "windows-1252").lower(), None
    for block in (block for block in blocks(path) if not block.isascii()):
        # A block of UTF-16 ends in the middle of its line end.
        decoded = UnicodeDammit(block + b"\0" * (len(block) % 2), user_encodings=["utf-8", legacy])
        found = decoded.original_encoding or "utf-8"
        is_mixed = found == "windows-1252" and _STARTS_AS_UTF8.match(block)
        is_lossy = decoded.contains_replacement_characters or not found.startswith(("utf", legacy))
        if is_mixed or is_lossy or encoding not in (None, found):
            raise InputError(
                f"{name} is not text in UTF-8, UTF-16 or {legacy} throughout.\nSave it as "
                "UTF-8, or set data.encoding to its encoding, such as cp1251 or shift_jis."
            )
        if (encoding := found) not in ("utf-8", legacy):
            break
    if encoding == legacy and not reading.settings.encoding:
        reading.note(kind, "Read as Windows-1252. If letters look wrong, set data.encoding.")
    is_utf8 = encoding in (None, "utf-8") and first_bytes(path, 3) != "\ufeff".encode()
    if is_utf8 and not holds(path, b"\r"):
        return path
    target = path.with_suffix(".utf8")
    with (
        path.open(encoding=encoding or "utf-8") as source,
        target.open("w", encoding="utf-8", newline="\n") as copy,
    ):
        try:
            copy.write(source.read(1).lstrip("\ufeff"))
            shutil.copyfileobj(source, copy)
        except UnicodeError:
            raise InputError(f"{name} is not text in {encoding} throughout.") from None
    return target
