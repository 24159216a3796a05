"""Results on stdout."""

import json
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from fairsid.errors import printable


def print_result(result: object, in_words: str, as_json: bool) -> None:
    print(json.dumps(result) if as_json else printable(in_words))


def print_table(heading: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    """Users' text cannot steer the terminal, nor fail on one that lacks its letters."""
    cells = [list(map(_printable, row)) for row in ([heading, *rows] if heading else rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(["", *map(str.ljust, row, widths)]).rstrip())


def _printable(cell: object) -> str:
    text = "".join(c if c.isprintable() else " " for c in ("" if cell is None else str(cell)))
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def command_in(words: str, folder: Path) -> str:
    """As the user would type it for this workspace."""
    return f"fairsid {words}" + ("" if folder == Path() else f" -C {shlex.quote(str(folder))}")
