"""One reading of the inputs: its database, its scratch folder and its account of what it did."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa

from fairsid.data.names import NO, YES
from fairsid.data.reading.settings import DataSettings
from fairsid.data.reading.summary import ReadingSummary
from fairsid.errors import FairsidError, InputError

LOGS = ("events", "impressions")
_PRELUDE = rf"""
-- Trimming costs as much as parsing the file, so ASCII text with no space is spared it.
CREATE MACRO cell(x) AS CASE
    WHEN contains(x::VARCHAR, ' ') OR strlen(x::VARCHAR) <> length(x::VARCHAR) OR x::VARCHAR = ''
    THEN nullif(trim(x::VARCHAR), '') ELSE x::VARCHAR END;
-- Also 4,5 and the accountants' negatives, (2) and 2-.
CREATE MACRO number(x) AS coalesce(
    try_cast(x AS DOUBLE),
    try_cast(regexp_replace(
        translate(x, ',−０１２３４５６７８９．' || chr(160) || chr(8239), '.-0123456789.'),
        '^\((.+)\)$|^(.+)-$', '-\1\2') AS DOUBLE));
CREATE MACRO flag(x) AS CASE
    WHEN try_cast(x AS DOUBLE) IN (0, 1) THEN x::DOUBLE::TINYINT
    WHEN x IS NULL OR lower(x) IN {NO} THEN 0::TINYINT
    WHEN lower(x) IN {YES} THEN 1::TINYINT
    WHEN number(x) IN (0, 1) THEN number(x)::TINYINT END;
CREATE MACRO word(x) AS regexp_replace(lower(nfc_normalize(x)), '[^\pL\pN]', '', 'g');
CREATE MACRO in_stock(x) AS coalesce(number(x) > 0, CASE
    WHEN regexp_matches(word(x), '(outof|no|notin)stock|soldout|discontinued|(un|not)available')
    THEN false
    WHEN regexp_matches(word(x), 'stock|availab|(pre|back)order') THEN true
    WHEN x NOTNULL THEN flag(x) = 1 END);
CREATE TABLE aliases (anonymous_id VARCHAR, user_id VARCHAR);
"""  # noqa: RUF001


@dataclass
class Reading:
    settings: DataSettings
    db: duckdb.DuckDBPyConnection
    scratch: Path
    strict: bool  # False when the settings were written for other files.
    summary: ReadingSummary = field(default_factory=ReadingSummary)  # Each step adds to it.
    columns: dict[str, dict[str, str]] = field(default_factory=dict)  # By table, then role.
    tables: dict[str, Any] = field(default_factory=dict)  # Each `Table` that was opened.
    applied: set[str] = field(default_factory=set)  # Settings that have taken effect.
    # Reading goes on past these with a guess, so that all are asked at once.
    questions: list[str] = field(default_factory=list)

    @property
    def logs(self) -> tuple[str, ...]:
        return LOGS if "impressions" in self.tables else LOGS[:1]

    def rows(self, query: str, *values: Any) -> list[tuple[Any, ...]]:
        return self.db.execute(query, values).fetchall()

    def value(self, query: str, *values: Any) -> Any:
        """The first cell of the answer, or None when it has no rows."""
        rows = self.rows(query, *values)
        return rows[0][0] if rows else None

    def column(self, query: str) -> pa.ChunkedArray:
        return self.db.sql(query).to_arrow_table()[0]

    def note(self, kind: str, text: str) -> None:
        self.summary.notes.append(f"{kind}: {text}")

    def drop(self, kind: str, reason: str, count: int) -> None:
        if count:
            key = reason if kind == "events" else f"{kind}: {reason}"
            self.summary.dropped[key] = self.summary.dropped.get(key, 0) + count


@contextmanager
def start_reading(settings: DataSettings, strict: bool = True) -> Iterator[Reading]:
    with TemporaryDirectory(prefix="fairsid-") as scratch:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "checkpoint_threshold": "1000TB",  # A checkpoint may renumber the rows.
            "temp_directory": scratch,
        }
        with duckdb.connect(config=config) as db:
            db.execute(f"SET enable_progress_bar = false; {_PRELUDE}")
            try:
                db.execute(f"SET TimeZone = {literal(settings.time_zone)}")
            except duckdb.Error:
                raise InputError("data.time_zone must be a zone such as Europe/Berlin.") from None
            reading = Reading(settings, db, Path(scratch), strict)
            try:
                yield reading
            except InputError:
                if not reading.questions:  # After a guess, it may only be the guess's fault.
                    raise
            except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
                raise FairsidError(
                    f"Reading the inputs failed: {str(error).splitlines()[0]}\n"
                    "Check the free memory, and the space in the temporary folder (TMPDIR)."
                ) from error
            if reading.questions:
                raise InputError("\n\n".join(dict.fromkeys(reading.questions)))


def literal(text: str | Path) -> str:
    """Text as SQL, where it can be nothing but text."""
    return "'" + str(text).replace("'", "''").replace("\0", "") + "'"


def literals(texts: Iterable[str | Path]) -> str:
    return f"[{', '.join(map(literal, texts))}]::VARCHAR[]"


def quoted(texts: Iterable[object], most: int = 12) -> str:
    """Users' values for a message, shortened."""
    shown = [text if len(text) <= 60 else text[:57] + "..." for text in map(str, texts)]
    return ", ".join(f'"{text}"' for text in shown[:most]) + (", ..." if shown[most:] else "")
