"""A user's table, whatever its format."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import duckdb

from fairsid.data.reading.reading import Reading
from fairsid.errors import InputError

_EXACT_WHOLE_NUMBERS = {"FLOAT": 2**24, "DOUBLE": 2**53}


@dataclass
class Table:
    """`scan` is SQL whose columns are c0, c1, ...: users' column names never enter a query."""

    reading: Reading
    kind: str  # events, items or impressions
    name: str
    columns: list[str]
    scan: str
    types: dict[str, str] = field(default_factory=dict)  # If it has any other than text.
    lines: Path | None = None  # The text, if the rows have line numbers.
    skipped_lines: int = 0
    malformed: int = 0  # Rows that `load` could not split into fields,
    first_malformed: str = ""  # and what is wrong with the first.
    view: str = "$scan"  # With a layout's columns,
    origins: dict[str, list[str]] = field(default_factory=dict)  # and those that each is made of.
    used: set[str] = field(default_factory=set)  # What a model learns from, besides the roles.

    @property
    def roles(self) -> dict[str, str]:
        """The column that was found for each."""
        return self.reading.columns.setdefault(self.kind, {})

    @property
    def _rows(self) -> str:
        return self.view.replace("$scan", self.scan)

    def behind(self, column: str) -> list[str]:
        """The user's columns that this one is made of."""
        return self.origins.get(column, [column])

    def raw(self, column: str) -> str:
        return f"c{self.columns.index(column)}"

    def text(self, column: str | None) -> str:
        """SQL for a column as trimmed text, NULL where it is empty or there is no column."""
        if column is None:
            return "NULL::VARCHAR"
        if exact := _EXACT_WHOLE_NUMBERS.get(self.types.get(column, "")):
            # Past that, show the exponent, so that a rounded id is noticed.
            raw = self.raw(column)
            return (
                f"CASE WHEN isnan({raw}) THEN NULL WHEN abs({raw}) <= {exact} THEN {raw}::VARCHAR "
                f"ELSE printf('%.16E', {raw}) END"
            )
        if self.types.get(column, "").endswith(("]", ")")) and "DECIMAL" not in self.types[column]:
            return f"cell(to_json({self.raw(column)}) ->> '$')"
        return f"cell({self.raw(column)})"

    def peek(self, sql: str, count: int) -> list[str]:
        """The first values of a column of text, without loading the table."""
        values = f"SELECT cell({sql}) AS x FROM {self._rows} LIMIT {100 * count}"
        try:
            return [
                x for (x,) in self.reading.rows(f"FROM ({values}) WHERE x NOTNULL LIMIT {count}")
            ]
        except duckdb.Error:
            return []  # `load` will meet the same fault, and explain it.

    def load(self, target: str, *selections: str) -> None:
        """Make a table whose rowid follows the file's order. Each selection reads the last."""
        query = self._rows
        for selection in selections:
            query = f"(SELECT {selection} FROM {query})"
        try:
            self.reading.rows(f"CREATE OR REPLACE TABLE {target} AS {query}")
        except duckdb.Error as error:
            raise unreadable(self.reading, self.name, error) from None

    def load_as_text(self, target: str, names: Iterable[str] | None = None) -> list[str]:
        """Load these or all named columns, each as `raw` calls it, and return their names."""
        names = list(filter(None, self.columns if names is None else names))
        self.load(target, selection({self.raw(name): self.text(name) for name in names}))
        return names

    def locate(self, row: int, value: str | None) -> str:
        """Where a loaded row is in the user's file, given a value that the row holds."""
        if self.lines is None:
            return f"{self.name}, row {row + 1}"
        # Blank lines and line breaks in fields push a row down, never up.
        earliest = self.skipped_lines + row
        start = (value or "").partition("\n")[0]
        with self.lines.open(encoding="utf-8") as file:
            lines = islice(enumerate(file), earliest, None)
            number = next((n for n, line in lines if line.strip() and start in line), earliest)
        return f"{self.name}, line {number + 1}"


def selection(fields: dict[str, str]) -> str:
    return ", ".join(f"{sql} AS {name}" for name, sql in fields.items())


def positional(count: int) -> list[str]:
    return [f"c{index}" for index in range(count)]


def distinct_names(names: list[str]) -> list[str]:
    """Number the repeats, so that two columns of one name can be told apart."""
    return [
        f"{name} ({names[:index].count(name) + 1})" if name in names[:index] else name
        for index, name in enumerate(names)
    ]


def unreadable(reading: Reading, name: str, error: Exception) -> Exception:
    """Put a reader's complaint in the user's terms, unless the machine is at fault."""
    if isinstance(error, duckdb.OutOfMemoryException):
        return error
    cause = str(error).partition("\n")[0].replace(str(reading.scratch), "")[:300]
    return InputError(f"{name} cannot be read: {cause}\nCorrect the file, or export it again.")
