"""Item vectors that users bring: one column of lists, or one column for each dimension."""

import re

from fairsid.data.names import fold
from fairsid.data.reading.fields.columns import find_column, matching
from fairsid.data.reading.fields.roles import VECTOR
from fairsid.data.reading.table import Table
from fairsid.errors import InputError


def find_vectors(table: Table) -> tuple[list[str], str]:
    """The columns that hold the vectors, and SQL for them as FLOAT[] with NULL for bad numbers."""
    if column := find_column(table, VECTOR):
        columns = [column]
        if re.fullmatch(r"(FLOAT|DOUBLE)\[\d*\]", table.types.get(column, "")):
            return columns, f"nullif(try_cast({table.raw(column)} AS FLOAT[]), [])"
        numbers = rf"regexp_extract_all({table.text(column)}, '[^\[\]{{}}(),;|\x22\s]+')"
        return columns, f"nullif(try_cast({numbers} AS FLOAT[]), [])"
    columns = matching(table.columns, r"(vector|vec|embedding|emb|dim)\d+")
    if not columns and set("1234567") <= set(table.columns):  # A matrix saved by pandas.
        columns = matching(table.columns, r"\d+")
    if len(columns) < 2 or table.reading.settings.vector_column is not None:
        return [], "NULL::FLOAT[]"
    columns.sort(key=lambda name: int(re.sub(r"\D", "", fold(name))))
    table.roles["vector"] = f"{columns[0]} to {columns[-1]}"
    cells = ", ".join(map(table.text, columns))
    return (
        columns,
        f"CASE WHEN coalesce({cells}) IS NOT NULL THEN try_cast([{cells}] AS FLOAT[]) END",
    )


def vector_size(table: Table) -> int | None:
    """The length of the loaded vectors, which all must share. None if there are none."""
    reading = table.reading
    size = reading.value(
        "SELECT len(vector) FROM items WHERE vector IS NOT NULL "
        "GROUP BY 1 ORDER BY count(*) DESC, 1 DESC"
    )
    finite = "len(list_filter(vector, lambda x: isfinite(x)))"
    for row, item, length in reading.rows(
        "SELECT rowid, item_id, len(vector) FROM items "
        f"WHERE len(vector) <> {size or 0} OR {finite} < len(vector) ORDER BY 1 LIMIT 1"
    ):
        fault = "holds something that is not a finite number"
        if length != size:
            fault = f"has {length} numbers, and most have {size}"
        raise InputError(
            f'{table.locate(row, item)}: the vector of "{item}" {fault}.\n'
            "Correct it or leave it empty, or set data.vector_column to none."
        )
    return size
