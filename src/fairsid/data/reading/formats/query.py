"""A user's SQL over one export, in a database of its own that can reach no file or address."""

import duckdb

from fairsid.data.reading.formats.nested import flat_table
from fairsid.data.reading.reading import literal, quoted
from fairsid.data.reading.table import Table
from fairsid.errors import InputError


def queried(table: Table, setting: str) -> Table:
    reading, query = table.reading, getattr(table.reading.settings, setting)
    names = table.load_as_text("export")
    rows = reading.db.sql("FROM export ORDER BY rowid").to_arrow_table().rename_columns(names)
    with duckdb.connect(config={"python_enable_replacements": False}) as db:
        db.execute(
            f"SET TimeZone = {literal(reading.settings.time_zone)}; SET temp_directory = '';"
            "SET enable_progress_bar = false; SET enable_external_access = false;"
            "SET lock_configuration = true"
        )
        db.register("export", rows)
        try:
            if [s.type for s in db.extract_statements(query)] != [duckdb.StatementType.SELECT]:
                raise InputError(f"data.{setting} must be one SELECT, from the table export.")
            answer = db.sql(query).to_arrow_table()
        except duckdb.Error as error:
            if isinstance(error, duckdb.BinderException) and not reading.strict:
                return table
            raise InputError(
                f"data.{setting} failed on {table.name}: {str(error).splitlines()[0][:300]}\nIt "
                f"can read only the table export, whose columns are text: {quoted(names, 60)}."
            ) from None
    reading.rows("DROP TABLE export")
    reading.db.register(scan := f"{table.kind}_answer", answer)
    reading.applied.add(setting)
    result = Table(reading, table.kind, f"data.{setting}'s answer for {table.name}", [], scan)
    result.malformed, result.first_malformed = table.malformed, table.first_malformed
    return flat_table(result)
