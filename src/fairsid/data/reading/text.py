"""Text files in UTF-8, with no byte-order mark and one kind of line end."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import from_bytes

from fairsid.data.reading.reading import Reading
from fairsid.errors import InputError

MAX_LINE_BYTES = 2_000_000
_BLOCK_BYTES = 1 << 18
# Left to rank all encodings, the library misreads short files, even some that are UTF-8.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@dataclass
class Text:
    path: Path
    sample: bytes = b""  # The first block that is not ASCII: no other shows the encoding.
    has_carriage_returns: bool = False
    has_spaces: bool = False
    has_quotes: bool = False
    has_escaped_quotes: bool = False
    long_line_at: int | None = None  # Byte offset.

    def refuse_long_lines(self, name: str) -> None:
        """DuckDB would pass over a very long line without a word."""
        if self.long_line_at is not None:
            raise InputError(
                f"{name}, line {line_at(self.path, self.long_line_at)}: longer than the limit of "
                f"{MAX_LINE_BYTES:,} bytes.\nShorten or remove the line."
            )


def line_at(path: Path, offset: int) -> int:
    with path.open("rb") as file:
        sizes = (min(_BLOCK_BYTES, offset - start) for start in range(0, offset, _BLOCK_BYTES))
        return 1 + sum(file.read(size).count(b"\n") for size in sizes)


def survey(path: Path) -> Text:
    text = Text(path)
    with path.open("rb") as file:
        # Blocks end with a line, so no character is cut and only the last line can be too long.
        while block := file.read(_BLOCK_BYTES) + file.readline(MAX_LINE_BYTES + 1):
            text.sample = text.sample or (b"" if block.isascii() else block)
            text.has_carriage_returns |= b"\r" in block
            text.has_spaces |= b" " in block
            text.has_quotes |= b'"' in block
            text.has_escaped_quotes |= b"\\" in block and b'\\"' in block
            last_line = len(block) - 1 - block.rfind(b"\n", 0, -1)
            if last_line > MAX_LINE_BYTES + 1 and text.long_line_at is None:
                text.long_line_at = file.tell() - last_line
    return text


def as_utf8(reading: Reading, kind: str, name: str, path: Path) -> Text:
    text = survey(path)
    encoding = reading.settings.encoding
    if not (text.sample or text.has_carriage_returns or encoding):
        return text
    # One setting serves three files, so it yields to Unicode, which is unmistakable.
    found = _encoding(text.sample)
    if found == "cp1252" and encoding is None:
        reading.note(kind, "Read as Windows-1252. If letters look wrong, set data.encoding.")
    if encoding is None or found in ("utf_8", "utf_16"):
        encoding = found
    target = path.with_suffix(".utf8")
    try:
        with (
            path.open(encoding=encoding or "utf-8") as source,
            target.open("w", encoding="utf-8", newline="\n") as copy,
        ):
            copy.write(source.read(1).removeprefix("\ufeff"))
            shutil.copyfileobj(source, copy, _BLOCK_BYTES)
    except UnicodeError:
        raise InputError(
            f"{name} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'} throughout.\n"
            "Save it as UTF-8, or set data.encoding to its encoding, such as cp1251 or shift_jis."
        ) from None
    return survey(target)


def _encoding(sample: bytes) -> str | None:
    if not sample:
        return None
    whole_units = sample + b"\n" * (len(sample) % 2)
    matches = from_bytes(
        whole_units, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    return min((match.encoding for match in matches), key=_ENCODINGS.index, default=None)
