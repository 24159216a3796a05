"""The catalogue's cells: clean text for people and encoders, typed values for filters."""

import html
import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

# Only whole entities: html.unescape alone would also change the "&not" of "pens&notes".
_ENTITY = re.compile(r"&(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|\w{2,31});")
_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\ufeff\ud800-\udfff]")
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_LETTER = re.compile(r"[^\W\d_]")
_MISSING = re.compile(r"(?i)na|n/a|nan|null|none|-|#[a-z/0]+[!?]?|[-+]?inf(inity)?")
# A leading zero, or more digits than a float holds, marks a code and not an amount.
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,14})([.]\d+|,\d\d?)?([eE][-+]?\d\d?)?")
_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}


def clean(cell: str | None) -> str | None:
    """Readable text on one line. The values of a JSON list or record are joined."""
    if cell is None:
        return None
    if cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            cell = ", ".join(_leaves(json.loads(cell)))
    for _ in range(2):  # Shops often escape twice.
        cell = _ENTITY.sub(lambda entity: html.unescape(entity[0]), cell)
    return unicodedata.normalize("NFC", " ".join(_CONTROL.sub("", cell).split())) or None


def prose(cell: str | None) -> str:
    """What a clean cell adds to an item's text: nothing, if it is a number or a link."""
    if not cell or cell.startswith(("http://", "https://")) or _MISSING.fullmatch(cell):
        return ""
    text = " ".join(_TAG.sub(" ", cell).split()) if "<" in cell else cell
    return text if _LETTER.search(text) else ""


def typed(cells: list[str | None]) -> list[float | None] | list[bool | None] | None:
    """The column as numbers or as booleans, if every value is one."""
    values = {cell for cell in set(cells) if cell and not _MISSING.fullmatch(cell)}
    if values and all(_NUMBER.fullmatch(value) for value in values):
        return [
            float(cell.replace(",", ".")) if cell and cell in values else None for cell in cells
        ]
    if values and all(value.lower() in _BOOLEANS for value in values):
        return [_BOOLEANS.get((cell or "").lower()) for cell in cells]
    return None


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part)
    elif value not in (None, ""):
        yield str(value)
