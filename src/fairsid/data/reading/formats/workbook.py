"""Spreadsheets. The right sheet is written out as CSV, and read like any other."""

import csv
import zipfile
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from fairsid.data.reading.fields.columns import HEADER_ROWS, header_score
from fairsid.data.reading.reading import Reading, quoted
from fairsid.errors import InputError

MAX_WORKBOOK_BYTES = 2_000_000_000
_EXACT_DIGITS = 1e15  # A spreadsheet rounds longer numbers.


def workbook_as_csv(reading: Reading, kind: str, name: str, path: Path) -> Path:
    sheets = _sheets(name, path)
    headers = {
        title: max(rows[:HEADER_ROWS], key=lambda row: _score(reading, kind, row))
        for title, rows in sheets.items()
        if rows
    }
    if not headers:
        raise InputError(f"{name} is empty. Export it again.")
    header = max(headers.values(), key=lambda row: _score(reading, kind, row))
    # A log that outgrows one sheet goes on in the next.
    titles = [title for title, row in headers.items() if row == header]
    if len(headers) > 1:
        reading.note(kind, f"Of the sheets {quoted(headers)}, read {quoted(titles)}.")
    target = path.with_suffix(".csv")
    with target.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for title in titles:
            rows = sheets[title]
            start = 0 if title == titles[0] else rows.index(header) + 1
            writer.writerows([_text(cell) for cell in row] for row in rows[start:])
    return target


def _sheets(name: str, path: Path) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
                    raise InputError(
                        f"{name} unpacks to over {MAX_WORKBOOK_BYTES:,} bytes, which is the "
                        "limit. Save it as CSV."
                    )
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        return {
            title: workbook.get_sheet_by_name(title, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for title in workbook.sheet_names
        }
    except (CalamineError, zipfile.BadZipFile):
        raise InputError(
            f"{name} is not a workbook that can be opened. If it has a password, save it as CSV."
        ) from None


def _score(reading: Reading, kind: str, row: list[Any]) -> int:
    return header_score([_text(cell) for cell in row], kind, reading.settings)


def _text(cell: Any) -> str:
    if isinstance(cell, float) and abs(cell) >= _EXACT_DIGITS:
        return f"{cell:.14E}"  # As the spreadsheet shows it, so that a rounded id is noticed.
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime):  # Stored as a fraction of a day, so it can be a hair short.
        return (cell + timedelta(microseconds=500)).isoformat(timespec="milliseconds")
    return str(cell).replace("\r\n", "\n").replace("\r", "\n")
