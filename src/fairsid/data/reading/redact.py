"""A copy of a log without certain users' rows, which reads as the log itself would."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fairsid.data.reading.fields import roles
from fairsid.data.reading.fields.columns import find_column
from fairsid.data.reading.fields.ids import may_be_nobody
from fairsid.data.reading.formats.sources import open_table
from fairsid.data.reading.reading import literals, start_reading
from fairsid.data.reading.settings import DataSettings
from fairsid.data.reading.tables.log import id_columns
from fairsid.data.reading.tables.users import id_column
from fairsid.ragged import Array

_GUEST = "'guest:'"


def copy_without(
    source: Path, kind: str, settings: DataSettings, unwanted: Callable[[pa.Array], Array], to: Path
) -> tuple[int, list[str], bool]:
    """How many rows went, their anonymous ids, and whether the source stops within a line.

    The copy is to be read with `settings.as_written`. None is made if nothing would change.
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
        cells = {role: table.raw(name) if name else "NULL::VARCHAR" for role, name in names.items()}

        def is_unwanted(*ids: str) -> str:
            """SQL for whether an id that reading may make of these is unwanted."""
            ids += tuple(rf"regexp_replace({sql}, '^((guest:)?-?\d+)[.,]0$', '\1')" for sql in ids)
            every = " UNION ".join(f"SELECT {sql} AS id FROM log" for sql in ids)
            found = reading.column(f"FROM ({every}) WHERE id NOTNULL").combine_chunks()
            erased = literals(found.filter(unwanted(found)).to_pylist())
            return " OR ".join(f"{sql} IN (SELECT unnest({erased}))" for sql in ids)

        visits = ("session_id", "group_id") if settings.guests_as_sessions else ()
        guests = (f"{_GUEST} || {cells[role]}" for role in visits if role in cells)
        theirs, aliases, changed = is_unwanted(cells["user_id"], *guests), [], 0
        if names.get("anonymous_id"):
            alias = cells["anonymous_id"]
            aliases = reading.column(
                f"SELECT DISTINCT {alias} FROM log "
                f"WHERE ({theirs} OR {is_unwanted(alias, f'{_GUEST} || {alias}')}) "
                f"AND NOT {may_be_nobody(table, alias)}"
            ).to_pylist()
            # What they did before they signed in goes too. Another user's rows only lose the id.
            shared, nobody = (
                f"{alias} IN {literals(aliases)}",
                may_be_nobody(table, cells["user_id"]),
            )
            theirs += f" OR {shared} AND {nobody}"
            changed = reading.value(
                f"UPDATE log SET {alias} = NULL WHERE {shared} AND NOT {nobody}"
            )
        removed = reading.value(f"DELETE FROM log WHERE {theirs}")
        # A query may have hidden rows of theirs.
        if (removed or changed or settings.given(kind, "query")) and not reading.questions:
            to.parent.mkdir(parents=True, exist_ok=True)
            own = [name for name in columns if name in table.behind(name)]  # Not a layout's.
            rows = reading.db.sql("FROM log ORDER BY rowid").to_arrow_table()
            pq.write_table(rows.rename_columns(columns).select(own), to)
        return removed, [f"guest:{alias}" for alias in aliases], bool(reading.summary.open_ended)
