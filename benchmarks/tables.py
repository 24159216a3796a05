"""Print a table as the manual has it."""

import math

import pandas as pd


def show(table: pd.DataFrame, corner: str = "", digits: int = 3) -> None:
    """As Markdown, with so many significant digits."""
    rows = [[name, *(cell(value, digits) for value in row)] for name, row in table.iterrows()]
    head, *body = ("| " + " | ".join(map(str, row)) + " |" for row in [[corner, *table], *rows])
    print(head, "|" + "---|" * (table.shape[1] + 1), *body, "", sep="\n", flush=True)


def cell(value: object, digits: int = 3) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return ""
    places = digits - 1 - math.floor(math.log10(abs(value) or 1))
    text = f"{round(value, places):,.{min(max(0, places), 4)}f}"
    return text.replace("0.", ".", 1) if abs(value) < 0.9995 else text
