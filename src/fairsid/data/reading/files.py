"""From the bytes of a user's file to a plain file that DuckDB can read."""

import gzip
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from fairsid.data.reading.reading import Reading
from fairsid.errors import InputError

MAX_LINE_BYTES = 2_000_000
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


def as_utf8(reading: Reading, kind: str, name: str, path: Path) -> Path:
    """The same text in UTF-8, with no byte-order mark and one kind of line end."""
    encoding = reading.settings.encoding
    # Only a block that is not ASCII says anything about the encoding.
    sample = next((block for block in _blocks(path) if not block.isascii()), b"")
    if not (sample or encoding or any(b"\r" in block for block in _blocks(path))):
        return path
    # Left to choose among all encodings, the library misreads short Western files.
    match = from_bytes(
        sample + b"\n" * (len(sample) % 2),
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=1.0,
        preemptive_behaviour=False,
    ).best()
    if match and match.encoding != "cp1252" and sample:
        encoding = match.encoding  # One setting serves three files, and Unicode is unmistakable.
    elif match and sample and not encoding:
        encoding = match.encoding
        reading.note(kind, "Read as Windows-1252. If letters look wrong, set data.encoding.")
    target = path.with_suffix(".utf8")
    try:
        with (
            path.open(encoding=encoding or "utf-8") as source,
            target.open("w", encoding="utf-8", newline="\n") as text,
        ):
            text.write(source.read(1).removeprefix("\ufeff"))
            shutil.copyfileobj(source, text, _BLOCK_BYTES)
    except UnicodeError:
        raise InputError(
            f"{name} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'} throughout.\n"
            "Save it as UTF-8, or set data.encoding to its encoding, such as cp1251 or shift_jis."
        ) from None
    return target


def check_line_lengths(name: str, path: Path) -> None:
    """DuckDB passes over a very long line without a word, so look for one first."""
    for number, block in enumerate(_blocks(path)):
        # Every other line of a block is shorter than the limit.
        if len(block) - block.rfind(b"\n", 0, -1) - 2 > MAX_LINE_BYTES:
            earlier = zip(range(number), _blocks(path), strict=False)
            line = sum(b.count(b"\n") for _, b in earlier) + block.count(b"\n", 0, -1) + 1
            raise InputError(
                f"{name}, line {line}: longer than the limit of {MAX_LINE_BYTES:,} bytes.\n"
                "Shorten or remove the line."
            )


def contains(path: Path, text: bytes) -> bool:
    return any(text in block for block in _blocks(path))


def _blocks(path: Path) -> Iterator[bytes]:
    """Blocks that end with a line, so that no character is cut in two."""
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block + file.readline(MAX_LINE_BYTES + 2)
