"""A copy of a log without certain users' rows, which reads as the log itself would."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fairsid.data.reading.fields import roles
from fairsid.data.reading.fields.columns import find_column
from fairsid.data.reading.formats.sources import open_table
from fairsid.data.reading.reading import start_reading
from fairsid.data.reading.settings import DataSettings
from fairsid.data.reading.tables.log import id_columns
from fairsid.data.reading.tables.users import id_column
from fairsid.ragged import Array


def copy_without(
    source: Path, kind: str, settings: DataSettings, unwanted: Callable[[pa.Array], Array], to: Path
) -> tuple[int, bool]:
    """The number of rows left out, and whether the source stops in the middle of a line.

    With none left out, nothing is written.
    """
    with start_reading(settings) as reading:
        table = open_table(reading, kind, source)
        group = roles.ORDER if kind == "events" else roles.REQUEST
        names: dict[str, str | None] = (
            {"user_id": id_column(table)}
            if kind == "users"
            else id_columns(table, find_column(table, group))
        )
        columns = table.load_as_text("log")
        user, *visits = (
            table.raw(name)
            for role in ("user_id", "session_id", "group_id")
            if (name := names.get(role))
        )
        # Every id that reading may make of the row.
        ids = [user, rf"regexp_replace({user}, '^(-?\d+)[.,]0$', '\1')"]
        ids += [f"'guest:' || {visit}" for visit in visits if settings.guests_as_sessions]
        every = " UNION ".join(f"SELECT {sql} AS id FROM log" for sql in ids)
        found = reading.db.sql(f"FROM ({every}) WHERE id NOTNULL").to_arrow_table()
        reading.db.register("unwanted", found.filter(unwanted(found["id"].combine_chunks())))
        condition = " OR ".join(f"{sql} IN (FROM unwanted)" for sql in ids)
        if removed := reading.value(f"DELETE FROM log WHERE {condition}"):
            to.parent.mkdir(parents=True, exist_ok=True)
            rows = reading.db.sql("FROM log ORDER BY rowid").to_arrow_table()
            pq.write_table(rows.rename_columns(columns), to)
        return removed, bool(reading.open_ended)
