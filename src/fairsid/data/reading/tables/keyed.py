"""What the catalogue and the users file share: rows that each describe one id."""

from fairsid.data.reading.fields.ids import check_ids, drop_non_data, exact_id, is_placeholder
from fairsid.data.reading.table import Table, selection
from fairsid.data.reading.tables.rules import Rule, apply_rules


def load_keyed(table: Table, key: str, column: str, fields: dict[str, str], *rules: Rule) -> None:
    """Make a table named after the kind, of `column` as `key` and of the fields."""
    reading, kind = table.reading, table.kind
    table.load(kind, selection({key: table.text(column)} | fields))
    drop_non_data(table, {key: column})
    empty = " AND ".join(f"{name} ISNULL" for name in (key, *fields))
    reading.rows(f"DELETE FROM {kind} WHERE {empty}")
    ids = exact_id(table, key, column)
    reading.rows(f"UPDATE {kind} SET {key} = if({is_placeholder(key)}, NULL, {ids})")
    apply_rules(table, list(rules))
    check_ids(table, f"SELECT {key} FROM {kind}", kind, key)
