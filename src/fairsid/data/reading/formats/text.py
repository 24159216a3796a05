"""Text files in UTF-8, with no byte-order mark and one kind of line end."""

import re
from dataclasses import dataclass
from pathlib import Path

from bs4.dammit import UnicodeDammit

from fairsid.data.reading.reading import Reading
from fairsid.errors import InputError

MAX_LINE_BYTES = 2_000_000
_STARTS_AS_UTF8 = re.compile(rb"[\0-\x7f]*+([\xc2-\xdf]|[\xe0-\xf4][\x80-\xbf])[\x80-\xbf]")


@dataclass
class Text:
    path: Path
    content: bytes

    def refuse_long_lines(self, name: str) -> None:
        """DuckDB would pass over a very long line without a word."""
        start = 0
        while start + MAX_LINE_BYTES < len(self.content):
            if (end := self.content.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)) < 0:
                raise InputError(
                    f"{name}, line {line_at(self.path, start)}: longer than the limit of "
                    f"{MAX_LINE_BYTES:,} bytes.\nShorten or remove the line."
                )
            start = end + 1


def line_at(path: Path, offset: int) -> int:
    with path.open("rb") as file:
        return 1 + file.read(offset).count(b"\n")


def as_utf8(reading: Reading, kind: str, name: str, path: Path) -> Text:
    # One setting serves every file, so it yields to Unicode, which is unmistakable.
    raw, legacy = path.read_bytes() or b"\n", (reading.settings.encoding or "windows-1252").lower()
    decoded = UnicodeDammit(raw, user_encodings=["utf-8", legacy])
    encoding = decoded.original_encoding or "utf-8"
    is_mixed = encoding == "windows-1252" and _STARTS_AS_UTF8.match(raw)
    if (
        is_mixed
        or decoded.contains_replacement_characters
        or not encoding.startswith(("utf", legacy))
    ):
        raise InputError(
            f"{name} is not text in UTF-8, UTF-16 or {legacy} throughout.\n"
            "Save it as UTF-8, or set data.encoding to its encoding, such as cp1251 or shift_jis."
        )
    if encoding == legacy and not reading.settings.encoding:
        reading.note(kind, "Read as Windows-1252. If letters look wrong, set data.encoding.")
    content = (decoded.unicode_markup or "").encode()
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if content != raw:
        (path := path.with_suffix(".utf8")).write_bytes(content)
    return Text(path, content)
