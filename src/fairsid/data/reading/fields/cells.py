"""The catalogue's cells: clean text for people and encoders, typed values for filters."""

import html
import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from fairsid.data.names import TRUTH
from fairsid.errors import InputError

MAX_NESTING = 100
# Only whole entities: html.unescape alone would also change the "&not" of "pens&notes".
_ENTITY = re.compile(r"&(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|\w{2,31});")
_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\ufeff\ud800-\udfff]")
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_LETTER = re.compile(r"[^\W\d_]")
_MISSING = re.compile(r"(?i)na|n/a|nan|null|none|\\n|-|#[a-z/0]+[!?]?|[-+]?inf(inity)?")
# A leading zero, or more digits than a float holds, marks a code and not an amount.
_WHOLE = r"[-+]?((?=[.,]\d)|0|[1-9]\d{0,14}|[1-9]\d{0,2}(%s\d{3})+)"
_POINT_DECIMAL = re.compile(_WHOLE % "[, ]" + r"(\.\d+)?([eE][-+]\d\d?)?")
_COMMA_DECIMAL = re.compile(_WHOLE % "[. ]" + r"(,\d+)?")
_CURRENCY = re.compile(r"^[$€£¥₹] ?| ?[$€£¥₹]$")
# A lone letter may as well be a size or a sex.
_BOOLEANS = {word: value for word, value in TRUTH.items() if len(word) > 1}


def clean(cell: str | None) -> str | None:
    """Readable text on one line. The values of a JSON list or record are joined."""
    if cell is None:
        return None
    if cell.startswith(("[", "{")):
        cell = _flattened(cell)
    for _ in range(2):  # Shops often escape twice.
        cell = _ENTITY.sub(lambda entity: html.unescape(entity[0]), cell)
    return unicodedata.normalize("NFC", " ".join(_CONTROL.sub("", cell).split())) or None


def values_of(cell: str, separators: str) -> list[str]:
    """Those of a JSON list, of a list as Python prints it, or of text with these separators."""
    parts = re.split(f"[{separators}]", cell)
    if cell.startswith("[") and cell.endswith("]"):
        try:
            parts = list(_leaves(json.loads(cell), MAX_NESTING))
        except ValueError:
            parts = [single or double for single, double in _QUOTED.findall(cell)] or parts
    return list(filter(None, map(clean, parts)))


def prose(cell: str | None) -> str:
    """What a clean cell adds to an item's text: nothing, if it is a number or a link."""
    if not cell or cell.startswith(("http://", "https://")) or _MISSING.fullmatch(cell):
        return ""
    text = " ".join(_TAG.sub(" ", cell).split()) if "<" in cell else cell
    return text if _LETTER.search(text) else ""


def is_missing(cell: str | None) -> bool:
    return not cell or bool(_MISSING.fullmatch(cell))


def typed(cells: list[str | None]) -> list[float | None] | list[bool | None] | None:
    """The column as numbers or as booleans, if every value is one."""
    values = {cell for cell in set(cells) if cell and not _MISSING.fullmatch(cell)}
    if amounts := _amounts(values):
        return [amounts.get(cell or "") for cell in cells]
    if values and all(value.lower() in _BOOLEANS for value in values):
        return [_BOOLEANS.get((cell or "").lower()) for cell in cells]
    return None


def _amounts(values: set[str]) -> dict[str, float]:
    """Each value's number, if all are written as 1,234.5 or all as 1.234,5. Else nothing."""
    if not all(any(map(str.isdigit, value[:4])) for value in values):
        return {}
    bare = {value: _CURRENCY.sub("", unicodedata.normalize("NFKC", value)) for value in values}
    points, commas = (
        all(map(way.fullmatch, bare.values())) for way in (_POINT_DECIMAL, _COMMA_DECIMAL)
    )
    if points == commas and (not points or any("," in text for text in bare.values())):
        return {}  # Neither fits, or nothing says whether 1,234 is over a thousand.
    table = str.maketrans("", "", ", ") if points else str.maketrans(",", ".", ". ")
    return {value: float(text.translate(table)) for value, text in bare.items()}


def _flattened(cell: str) -> str:
    try:
        return ", ".join(_leaves(json.loads(cell), MAX_NESTING))
    except RecursionError:
        raise InputError(
            f'The catalogue value "{cell[:40]}..." is nested deeper than the limit of '
            f"{MAX_NESTING} levels.\nFlatten it, or leave its column out."
        ) from None
    except ValueError:
        return cell  # Only text that starts with a bracket.


def _leaves(value: Any, depth_left: int) -> Iterator[str]:
    if isinstance(value, dict | list):
        if not depth_left:
            raise RecursionError
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part, depth_left - 1)
    elif value not in (None, ""):
        yield str(value)
