"""CSV, TSV and their kin. DuckDB splits the lines; this finds the one that is the header."""

import re
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import duckdb

from fairsid.data.reading.columns import HEADER_ROWS, header_score
from fairsid.data.reading.files import MAX_LINE_BYTES, check_line_lengths, contains
from fairsid.data.reading.reading import Reading, literal
from fairsid.data.reading.table import Table, distinct_names, positional
from fairsid.errors import InputError

_STANDARD_QUOTES = "quote = '\"', escape = '\"'"
_BACKSLASH_QUOTES = "quote = '\"', escape = '\\'"
_NO_QUOTES = "quote = '', escape = ''"
_MOVIELENS_RATING = re.compile(r"[^:\s]+(::|\t)[^:\s]+\1\d(\.\d)?\1\d{9,10}\s*")
_MOVIELENS_FILM = re.compile(r"\d+(::).*::.*\s*")


@dataclass
class DelimitedTable(Table):
    dialects: list[str] = field(default_factory=list)  # Calls of read_csv, less the last bracket.

    def load(self, target: str, selection: str) -> None:
        complaints = []
        for dialect in self.dialects:
            self.reading.rows("DROP TABLE IF EXISTS reject_errors")
            self.reading.rows("DROP TABLE IF EXISTS reject_scans")
            self.scan = f"{dialect}, store_rejects = true)"
            super().load(target, selection)
            # A quote that is never closed swallows the rows after it, so it cannot be skipped.
            complaints.append(self._first_reject("error_type <> 'TOO MANY COLUMNS'"))
            if complaints[-1] is None:
                break
        else:
            raise InputError(
                f"{self.name}, line {complaints[0]}: a quoted field is not closed properly, or "
                f"is over the limit of {MAX_LINE_BYTES:,} bytes.\n"
                'Close the quotes, and write a quote inside a field twice, as "".'
            )
        self.malformed = self.reading.value("SELECT count(DISTINCT line) FROM reject_errors")
        self.first_malformed = (
            f"{self.name}, line {self._first_reject('true')}: more fields than the header's "
            f"{len(self.columns)}; a value that holds the separator needs quotes."
        )

    def _first_reject(self, condition: str) -> int | None:
        return self.reading.value(f"SELECT min(line) FROM reject_errors WHERE {condition}")


def open_delimited(reading: Reading, kind: str, name: str, path: Path) -> Table:
    check_line_lengths(name, path)
    with path.open(encoding="utf-8") as file:
        head = {n: line for n, line in enumerate(islice(file, HEADER_ROWS)) if line.strip()}
    if not head:
        raise InputError(f"{name} is empty. Export it again.")
    if "\0" in next(iter(head.values())):
        raise InputError(f"{name} is not UTF-8 text. Save it as CSV in UTF-8, or as Parquet.")
    separator, columns, skip = _header(reading, kind, head)
    has_quotes = contains(path, b'"')
    if not has_quotes or separator == "::" or any(":token" in column for column in columns):
        quotings = [_NO_QUOTES]  # MovieLens and RecBole never quote.
    else:
        quotings = [_STANDARD_QUOTES, _BACKSLASH_QUOTES] + [_NO_QUOTES] * (separator in "\t|")
    types = ", ".join(f"{column}: 'VARCHAR'" for column in positional(len(columns)))
    dialects = [
        f"read_csv({literal(path)}, columns = {{{types}}}, delim = {literal(separator)}, "
        f"{quoting}, skip = {skip}, header = false, auto_detect = false, compression = 'none', "
        f"hive_partitioning = false, new_line = '\\n', max_line_size = {MAX_LINE_BYTES + 2}, "
        # Padding short rows and line breaks in fields do not work together in parallel.
        f"null_padding = true, parallel = {quoting == _NO_QUOTES}"
        for quoting in quotings
    ]
    scan = f"{dialects[0]}, ignore_errors = true)"
    return DelimitedTable(
        reading, kind, name, columns, scan, lines=path, skipped_lines=skip, dialects=dialects
    )


def _header(reading: Reading, kind: str, head: dict[int, str]) -> tuple[str, list[str], int]:
    """The separator, the column names, and the number of lines above the data."""
    layout, columns = _MOVIELENS_RATING, ["user", "item", "rating", "time"]
    if kind == "items":
        layout, columns = _MOVIELENS_FILM, ["item", "title", "genres"]
    if movielens := layout.fullmatch(next(iter(head.values()))):
        reading.note(kind, f"No header, so read in the MovieLens layout: {', '.join(columns)}.")
        return movielens[1], columns, 0
    split = {number: _split(reading, line) for number, line in head.items()}
    best = max(split, key=lambda n: header_score(split[n][1], kind, reading.settings))
    separator, names = split[best]
    return separator, distinct_names(names), best + 1


def _split(reading: Reading, line: str) -> tuple[str, list[str]]:
    path = reading.scratch / "line"
    path.write_text(line[:100_000], encoding="utf-8")
    options = f"{_STANDARD_QUOTES}, header = false, all_varchar = true, comment = ''"
    if "::" in line:
        options += ", delim = '::'"
    try:
        separator = reading.value(f"SELECT Delimiter FROM sniff_csv(?, {options})", str(path))
        [names] = reading.rows(f"FROM read_csv(?, {options})", str(path))
    except (duckdb.Error, ValueError):
        return ",", [line.strip()]
    if len(names) == 1 and all(map(str.isidentifier, words := line.split())) and "_" in line:
        return " " if words[1:] else ",", words  # The sniffer never tries spaces.
    return separator, [(name or "").strip() for name in names]
