"""CSV, TSV and their kin. DuckDB splits the lines; this finds the one that is the header."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from fairsid.data.reading.fields.columns import HEADER_ROWS, header_score
from fairsid.data.reading.formats.layouts import MOVIELENS_GENRES
from fairsid.data.reading.formats.text import (
    MAX_LINE_BYTES,
    blocks,
    holds,
    line_at,
    refuse_long_lines,
)
from fairsid.data.reading.reading import Reading, literal, quoted
from fairsid.data.reading.table import Table, distinct_names, positional
from fairsid.errors import InputError

_STANDARD_QUOTES = "quote = '\"', escape = '\"'"
_BACKSLASH_QUOTES = "quote = '\"', escape = '\\'"
_NO_QUOTES = "quote = '', escape = ''"
# A first line, whose group is the separator, and the columns of such a file.
_MOVIELENS = {
    r"[^:\s]+(::|\t)[^:\s]+\1\d(\.\d)?\1\d{9,10}\s*": ["user", "item", "rating", "time"],
    r"\d+(::).*::.*\s*": ["item", "title", "genres"],
    r"\d+(\|)([^|]*\|){4}[01](\|[01]){18}\s*": [
        *("item", "title", "release date", "video release date", "IMDb URL", "unknown"),
        *MOVIELENS_GENRES,
    ],
}
_MAX_HEADER_LENGTH = 100_000
_JUDGED = 2_000  # The start of a line is enough to tell whether it is the header.


@dataclass
class DelimitedTable(Table):
    dialects: list[str] = field(default_factory=list)  # Calls of read_csv, less the last bracket.
    needs_trimming: bool = True

    def text(self, column: str | None) -> str:
        return super().text(column) if self.needs_trimming or column is None else self.raw(column)

    def load(self, target: str, *selections: str) -> None:
        faults = {}
        for dialect in self.dialects:
            self._read(target, selections, dialect, pad=dialect.endswith(_NO_QUOTES))
            # A quote that is never closed swallows the rows after it, so it cannot be skipped.
            faults[dialect] = self._first_reject("error_type::VARCHAR NOT LIKE '%COLUMNS'")
            if faults[dialect] is None:
                break
        else:
            raise InputError(
                f"{self.name}, line {max(filter(None, faults.values()))}: a quoted field is not "
                f"closed properly, or is over the limit of {MAX_LINE_BYTES:,} bytes.\n"
                'Close the quotes, and write a quote inside a field twice, as "".'
            )
        # Only the parallel reader sees an unclosed quote, so padding waits until there is none.
        if self._first_reject("error_type = 'MISSING COLUMNS'"):
            self._read(target, selections, dialect, pad=True)
        self.malformed = self.reading.value("SELECT count(DISTINCT line) FROM reject_errors")
        self.first_malformed = (
            f"{self.name}, line {self._first_reject('true')}: more fields than the header's "
            f"{len(self.columns)}; a value that holds the separator needs quotes."
        )

    def _read(self, target: str, selections: tuple[str, ...], dialect: str, pad: bool) -> None:
        self.reading.rows("DROP TABLE IF EXISTS reject_errors")
        self.reading.rows("DROP TABLE IF EXISTS reject_scans")
        # The parallel reader cannot pad rows that hold line breaks.
        parallel = dialect.endswith(_NO_QUOTES) or not pad
        self.scan = f"{dialect}, null_padding = {pad}, parallel = {parallel}, store_rejects = true)"
        super().load(target, *selections)

    def _first_reject(self, condition: str) -> int | None:
        # DuckDB's own line numbers do not count the line breaks inside fields.
        query = f"SELECT min(line_byte_position) FROM reject_errors WHERE {condition}"
        offset = self.reading.value(query)
        return line_at(self.lines, offset) if self.lines and offset is not None else None


def open_delimited(reading: Reading, kind: str, name: str, path: Path) -> Table:
    refuse_long_lines(path, name)
    with path.open(encoding="utf-8") as file:
        head = {n: line for n, line in enumerate(islice(file, HEADER_ROWS)) if line.strip()}
    if not head:
        raise InputError(f"{name} is empty. Export it again.")
    if "\0" in next(iter(head.values())):
        raise InputError(f"{name} is not UTF-8 text. Save it as CSV in UTF-8, or as Parquet.")
    separator, columns, skip = _header(reading, kind, name, head)
    if separator == "::" or any(":token" in column for column in columns) or not holds(path, b'"'):
        quotings = [_NO_QUOTES]  # MovieLens and RecBole never quote.
    else:
        quotings = [_BACKSLASH_QUOTES] if holds(path, b'\\"') else []
        quotings += [_STANDARD_QUOTES, _NO_QUOTES] if separator in "\t|" else [_STANDARD_QUOTES]
    types = ", ".join(f"{column}: 'VARCHAR'" for column in positional(len(columns)))
    dialects = [
        f"read_csv({literal(path)}, columns = {{{types}}}, delim = {literal(separator)}, "
        f"skip = {skip}, header = false, auto_detect = false, hive_partitioning = false, "
        f"compression = 'none', new_line = '\\n', max_line_size = {MAX_LINE_BYTES + 2}, {quoting}"
        for quoting in quotings
    ]
    scan = f"{dialects[0]}, null_padding = true, parallel = false, ignore_errors = true)"
    return DelimitedTable(
        reading,
        kind,
        name,
        columns,
        scan,
        lines=path,
        skipped_lines=skip,
        dialects=dialects,
        needs_trimming=any(b" " in block or not block.isascii() for block in blocks(path)),
    )


def _header(
    reading: Reading, kind: str, name: str, head: dict[int, str]
) -> tuple[str, list[str], int]:
    """The separator, the column names, and the number of lines above the data."""
    first = next(iter(head.values()))
    if setting := reading.settings.given(kind, "columns"):
        columns = getattr(reading.settings, setting)
        separator, cells = max(_splits(first), key=lambda s: (len(s[1]) == len(columns), len(s[1])))
        if reading.strict and len(cells) != len(columns):
            raise InputError(
                f"data.{setting} has {len(columns)} names, but the first line of {name} has "
                f"{len(cells)} fields: {quoted(cells, 30)}.\nGive each field a name."
            )
        if reading.strict or not header_score(cells, kind, reading.settings):
            reading.applied.add(setting)
            return separator, distinct_names(columns), 0
    for line, columns in _MOVIELENS.items():
        if ("title" in columns) == (kind == "items") and (fit := re.fullmatch(line, first)):
            reading.note(kind, f"No header, so read in the MovieLens layout: {quoted(columns, 4)}.")
            return fit[1], list(columns), 0
    scores = {
        (number, mark): (header_score(cells, kind, reading.settings), -number, len(cells))
        for number, line in head.items()
        for mark, cells in _splits(line[:_JUDGED])
    }
    number, separator = max(scores, key=scores.__getitem__)
    return separator, distinct_names(dict(_splits(head[number]))[separator]), number + 1


def _splits(line: str) -> Iterator[tuple[str, list[str]]]:
    """The line's fields by each separator that it may have."""
    line = line[:_MAX_HEADER_LENGTH].strip("\n")
    for mark in ",;\t|":
        [cells] = csv.reader([line], delimiter=mark, skipinitialspace=True)
        yield mark, [cell.strip() for cell in cells]
    yield "::", [cell.strip() for cell in line.split("::")]
    if "_" in line[:_JUDGED] and all(map(str.isidentifier, line[:_JUDGED].split())):
        yield " ", line.split()
