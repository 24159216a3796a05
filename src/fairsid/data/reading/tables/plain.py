"""Files that are not logs, such as scores and lists, as columns of text."""

import pyarrow as pa
import pyarrow.compute as pc

from fairsid.data.reading.fields.columns import spelled, surest_column
from fairsid.data.reading.formats.sources import Source, open_table
from fairsid.data.reading.reading import Reading, quoted
from fairsid.errors import InputError
from fairsid.ragged import Array


class PlainTable:
    """Rows keep the file's order. Empty rows are left out, and a malformed one is an error."""

    def __init__(self, reading: Reading, kind: str, source: Source) -> None:
        self.table = table = open_table(reading, kind, source)
        self.name, self.columns = table.name, table.load_as_text(kind)
        if table.malformed:
            raise InputError(table.first_malformed)
        reading.rows(
            f"DELETE FROM {kind} WHERE coalesce({', '.join(map(table.raw, self.columns))}) ISNULL"
        )
        if not reading.value(f"SELECT count(*) FROM {kind}"):
            raise InputError(f"{self.name} has no rows.")

    def find(self, *spellings: str) -> str | None:
        return surest_column(self.table, self.columns, spellings)

    def need(self, role: str, *spellings: str) -> str:
        if column := self.find(*spellings or [spelled(role)]):
            return column
        raise InputError(f'{self.name} has no column "{role}". It has {quoted(self.columns, 30)}.')

    def text(self, column: str) -> pa.ChunkedArray:
        return self.select(self.table.raw(column))

    def numbers(self, column: str) -> Array:
        number = f"number({self.table.raw(column)})"
        values = self.select(f"CASE WHEN isfinite({number}) THEN {number} END")
        self.refuse(column, values.is_null(), "is not a number")
        return values.to_numpy()

    def labels(self, column: str) -> Array:
        """1, 0, or -1 where the cell is empty."""
        raw = self.table.raw(column)
        values = self.select(f"CASE WHEN {raw} ISNULL THEN -1 ELSE flag({raw}) END")
        self.refuse(column, values.is_null(), "is not 0 or 1")
        return values.to_numpy()

    def refuse(self, column: str, faulty: pa.ChunkedArray | Array, complaint: str) -> None:
        """Name the first row where `faulty` is true, if there is one."""
        if (row := pc.index(pa.array(faulty), True).as_py()) >= 0:
            value = self.text(column)[row].as_py()
            place = self.table.locate(self.select("rowid")[row].as_py(), value)
            raise InputError(f'{place}: {quoted([value or ""])} in "{column}" {complaint}.')

    def select(self, sql: str) -> pa.ChunkedArray:
        return self.table.reading.column(f"SELECT {sql} FROM {self.table.kind} ORDER BY rowid")
