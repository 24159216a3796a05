"""The catalogue: one row for each item, whatever the order or the repeats in the file."""

from collections.abc import Collection
from dataclasses import dataclass, field

from fairsid.data.names import fold
from fairsid.data.reading.fields.columns import (
    find_column,
    matching,
    named_columns,
    need_column,
    nested_matching,
    spelled,
)
from fairsid.data.reading.fields.ids import is_placeholder, without_point_zero
from fairsid.data.reading.fields.roles import AVAILABLE, CATALOGUE_ID, ITEM_GROUP, TITLE
from fairsid.data.reading.fields.vectors import find_vectors, vector_size
from fairsid.data.reading.reading import literals, quoted
from fairsid.data.reading.table import Table, selection
from fairsid.data.reading.tables.attributes import choose_attributes, descriptive_columns
from fairsid.data.reading.tables.keyed import load_keyed
from fairsid.data.reading.tables.long_format import widened
from fairsid.data.reading.tables.rules import Rule
from fairsid.errors import InputError

MIN_COVERAGE = 0.05


@dataclass
class Catalogue:
    """Describes the table `items`, whose columns are item_id, vector, a0, a1, ..."""

    columns: list[str] = field(default_factory=list)  # The user's names for a0, a1, ...
    title: str | None = None
    available: str | None = None
    vector_size: int | None = None

    def sql(self, column: str | None) -> str:
        return f"a{self.columns.index(column)}" if column in self.columns else "NULL::VARCHAR"

    @property
    def sold_out(self) -> str:
        return f"SELECT item_id FROM items WHERE NOT in_stock({self.sql(self.available)})"


def read_catalogue(table: Table, not_titles: Collection[str] = ()) -> Catalogue:
    reading, table = table.reading, widened(table)
    item, (vector_columns, vector) = _id_column(table), find_vectors(table)
    table.used |= set(vector_columns)
    # By name, so that the order of the columns changes nothing.
    columns = sorted(set(table.columns) - {item, *vector_columns}, key=lambda c: (fold(c), c))
    columns = [name for name in columns if fold(name)]
    title = find_column(table, TITLE, [c for c in columns if fold(c) not in not_titles])
    title = title if title in columns else None
    catalogue = Catalogue(columns, title, find_column(table, AVAILABLE, columns))
    if reading.strict:
        named_columns(table, "text_columns")
    worded = descriptive_columns(columns, reading.settings.text_columns)

    fields = {"vector": vector} | {catalogue.sql(name): table.text(name) for name in columns}
    if title:
        text = table.text(title)
        fields[catalogue.sql(title)] = f"if({is_placeholder(text)}, NULL, {text})"
    ignored = Rule("ignored item", f"item_id IN {literals(reading.settings.ignore_items)}")
    load_keyed(table, "item_id", item, fields, Rule("no item", "item_id ISNULL", "NULL"), ignored)
    catalogue.vector_size = vector_size(table)
    if group := find_column(table, ITEM_GROUP):
        _complete_variants(table, catalogue, group, {*worded, *filter(None, [title])})
    _keep_one_row(table, catalogue)
    _note_availability(table, catalogue)
    cells = {name: catalogue.sql(name) for name in columns if name != title}
    choose_attributes(table, cells, [] if catalogue.vector_size else worded)
    return catalogue


def _complete_variants(table: Table, catalogue: Catalogue, group: str, worded: set[str]) -> None:
    """A variant's empty words are those that the other rows of its product agree on."""
    agreed = "coalesce({0}, if(min({0}) OVER w = max({0}) OVER w, min({0}) OVER w, NULL))"
    if filled := selection({cell: agreed.format(cell) for cell in map(catalogue.sql, worded)}):
        table.reading.rows(
            f"CREATE OR REPLACE TABLE items AS SELECT * REPLACE ({filled}) FROM items "
            f"WINDOW w AS (PARTITION BY coalesce({catalogue.sql(group)}, item_id))"
        )


def _keep_one_row(table: Table, catalogue: Catalogue) -> None:
    """One that is available, then the fullest, then the first by content, never by position."""
    cells = list(map(catalogue.sql, catalogue.columns))
    order = ["vector ISNULL", f"in_stock({catalogue.sql(catalogue.available)}) IS FALSE"]
    order += [f"length(concat({', '.join(['NULL', *cells])})) DESC", *cells, "vector"]
    repeats = table.reading.value(
        "DELETE FROM items WHERE rowid IN (SELECT rowid FROM items QUALIFY "
        f"row_number() OVER (PARTITION BY item_id ORDER BY {', '.join(order)}) > 1)"
    )
    table.reading.drop("items", "duplicate", repeats)


def _note_availability(table: Table, catalogue: Catalogue) -> None:
    reading, column = table.reading, quoted(table.behind(catalogue.available or ""))
    if count := reading.value(f"SELECT count(*) FROM ({catalogue.sold_out})"):
        remedy = "Set data.available_column to none to recommend them all the same."
        if reading.strict and count == reading.value("SELECT count(*) FROM items"):
            raise InputError(f"{table.name}: by {column}, no item is available.\n{remedy}")
        reading.note("items", f"Not available by {column}, and so in no list: {count:,}. {remedy}")


def check_coverage(table: Table) -> None:
    reading = table.reading
    missing = "FROM events_items ANTI JOIN items USING (item_id)"
    [(items, events)] = reading.rows(f"SELECT count(*), coalesce(sum(n), 0) {missing}")
    total = reading.value("SELECT sum(n) FROM events_items")
    if total - events < MIN_COVERAGE * total:
        logged = reading.rows(f"SELECT item_id {missing} ORDER BY n DESC, item_id LIMIT 3")
        listed = reading.rows("SELECT item_id FROM items ORDER BY item_id LIMIT 3")
        raise InputError(
            f"{table.name} lists the items of only {total - events:,} of {total:,} events. "
            f"Its ids look like {quoted(row[0] for row in listed)}, "
            f"and those of the events like {quoted(row[0] for row in logged)}.\n"
            "Set data.catalogue_id_column to the column that matches, or export both files with "
            "their ids as text."
        )
    if items:
        reading.note("items", f"The catalogue lacks {items:,} of the events' items.")


def _id_column(table: Table) -> str:
    """With an id and a SKU to choose from, take the one that the log uses."""
    reading = table.reading
    if reading.settings.catalogue_id_column is not None:
        return need_column(table, CATALOGUE_ID)
    found = (mapping.get("item_id", "item_id") for mapping in reading.columns.values())
    logged = "|".join(map(spelled, found))
    names = nested_matching(table.columns, f"{logged}|{CATALOGUE_ID.pattern}|{ITEM_GROUP.pattern}")

    def covers(name: str) -> bool:
        ids = f"SELECT {without_point_zero(reading, 'ids', table.raw(name))} FROM ids"
        share = f"SELECT sum(n * (item_id IN ({ids}))::INT) / sum(n) FROM events_items"
        return (reading.value(share) or 0) >= MIN_COVERAGE

    if len(names) > 1:
        names = list(filter(covers, table.load_as_text("ids", names))) or names
    if len(same := matching(names, logged) or names) == 1:
        return table.roles.setdefault("item_id", same[0])
    return need_column(table, CATALOGUE_ID, names)
