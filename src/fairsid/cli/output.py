"""Results on stdout. Users' text is printed as it is, never read as markup or control codes."""

import re
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*columns, box=None, pad_edge=False)
    for column in table.columns[:-1]:
        column.no_wrap = True
    for row in rows:
        table.add_row(*(Text(CONTROL.sub(" ", str(cell))) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=10_000)).print(table)
