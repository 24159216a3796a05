"""The catalogue: one row for each item, whatever the order or the repeats in the file."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from fairsid.data.names import RECBOLE_TYPE, fold
from fairsid.data.reading.fields.columns import (
    find_column,
    matching,
    named_column,
    need_column,
    nested_matching,
    spelled,
)
from fairsid.data.reading.fields.ids import (
    check_ids,
    drop_non_data,
    exact_id,
    is_placeholder,
    without_point_zero,
)
from fairsid.data.reading.fields.roles import (
    AVAILABLE,
    CATALOGUE_ID,
    ITEM_CODES,
    ITEM_GROUP,
    PRICE,
    TITLE,
)
from fairsid.data.reading.fields.vectors import find_vectors, vector_size
from fairsid.data.reading.reading import literals, quoted
from fairsid.data.reading.settings import NO_COLUMN
from fairsid.data.reading.table import Table
from fairsid.data.reading.tables.long_format import widened
from fairsid.errors import InputError

MIN_COVERAGE = 0.05
# What a shop keeps for its own running.
_BOOKKEEPING = (
    f"{AVAILABLE.pattern}|published(ononlinestore)?|visibilityincatalog|backordersallowed"
    "|(variant)?(sku|barcodes?|grams|inventory.*|fulfillmentservice|weight(unit|value).*)"
    "|(variant)?tax(status|class|code)|(shipping|continueselling|googleshopping|seo(title|desc)).*"
    r"|image(position|alttext)|(option|attribute)\d+(name|linkedto|visible|global|default)"
)
# Amazon's lists of what else was bought would also leak the test events.
_NOT_DESCRIPTIVE = (
    f"{'|'.join(ITEM_CODES)}|.*(url|link|image|images|uuid|price)|videos|salesrank.*|rank|status"
    "|related(also.*|bought.*|buy.*)?|also(buy|view)|boughttogether|similaritem|(up|cross)sells"
    f"|(cre|upd)atedat|unnamed\\d*|parent|{ITEM_GROUP.pattern}|{_BOOKKEEPING}|"
)
_LONG_TEXT = (
    ".*(description|desc|overview|summary|synopsis|abstract|text|body|content|details|features)"
)
# Sales and ratings as of the export are hindsight, and the rest group nothing.
_NO_CATEGORY = (
    ".*(price|cost|stock|qty|quantity|count|total|sales|sold|views|rank|rating|score|date"
)
_NO_CATEGORY += "|time|edat|url|link|image|available|status)|(n|num)(reviews|ratings)|unnamed\\d*"
_NO_CATEGORY += f"|{_BOOKKEEPING}"
MAX_CATEGORIES, MIN_FILLED, MIN_ITEMS_PER_VALUE = 4, 0.2, 3


@dataclass
class Catalogue:
    """Describes the table `items`, whose columns are item_id, vector, a0, a1, ..."""

    columns: list[str] = field(default_factory=list)  # The user's names for a0, a1, ...
    title: str | None = None
    descriptive: list[str] = field(default_factory=list)
    vector_size: int | None = None
    categories: list[str] = field(default_factory=list)
    price: str | None = None
    available: str | None = None
    used: set[str] = field(default_factory=set)  # The columns that a model learns from.

    def sql(self, column: str | None) -> str:
        return "NULL::VARCHAR" if column is None else f"a{self.columns.index(column)}"

    @property
    def sold_out(self) -> str:
        return f"SELECT item_id FROM items WHERE NOT in_stock({self.sql(self.available)})"


def read_catalogue(table: Table, not_titles: Collection[str] = ()) -> Catalogue:
    reading, table = table.reading, widened(table)
    item = _id_column(table)
    vector_columns, vector = find_vectors(table)
    # By name, so that the order of the columns changes nothing.
    columns = sorted(set(table.columns) - {item, *vector_columns}, key=lambda c: (fold(c), c))
    columns = [name for name in columns if fold(name)]
    title = find_column(table, TITLE, [c for c in columns if fold(c) not in not_titles])
    catalogue = Catalogue(
        columns, title if title in columns else None, _descriptive(table, columns)
    )
    cells = [catalogue.sql(name) for name in columns]
    selection = "".join(f", {table.text(name)} AS {catalogue.sql(name)}" for name in columns)
    table.load("raw", f"{table.text(item)} AS item_id, {vector} AS vector {selection}")
    drop_non_data(table, "raw", {"item_id": item})
    if catalogue.title:
        titles = catalogue.sql(catalogue.title)
        reading.rows(f"UPDATE raw SET {titles} = NULL WHERE {is_placeholder(titles)}")
    reading.rows(
        f"CREATE OR REPLACE VIEW listed AS SELECT rowid AS row, * REPLACE "
        f"({exact_id(table, 'raw', 'item_id', item)} AS item_id) FROM raw"
    )
    [(rows, nameless, ignored)] = reading.rows(
        f"SELECT count(item_id), count(*) FILTER (item_id IS NULL AND "
        f"coalesce(NULL {''.join(f', {cell}' for cell in cells)}) IS NOT NULL), "
        f"count(*) FILTER (item_id IN {literals(reading.settings.ignore_items)}) FROM listed"
    )
    unreadable = {"malformed row": table.malformed, "no item": nameless}
    if complaint := reading.too_many(unreadable, rows):
        example = table.first_malformed if table.malformed else f'{table.name}: "{item}" has gaps.'
        raise InputError(f"{example}\n{complaint}")
    if not rows:
        raise InputError(f"{table.name} has a header but no items. Export it again.")
    check_ids(table, "SELECT item_id FROM raw", "raw", "item_id")
    catalogue.vector_size = vector_size(table, "listed")

    # Of an item's rows the fullest wins, then the first by content, never by position.
    fullest = f"length(concat('' {''.join(f', {cell}' for cell in cells)})) DESC"
    order = ", ".join(["vector IS NULL", fullest, *cells, "vector"])
    kept = reading.value(
        f"CREATE OR REPLACE TABLE items AS SELECT * EXCLUDE (row) FROM listed "
        f"WHERE item_id IS NOT NULL AND item_id NOT IN {literals(reading.settings.ignore_items)} "
        f"QUALIFY row_number() OVER (PARTITION BY item_id ORDER BY {order}) = 1"
    )
    dropped = unreadable | {"ignored item": ignored, "duplicate": rows - ignored - kept}
    for reason, count in dropped.items():
        reading.drop("items", reason, count)
    reading.rows("DROP TABLE raw")
    _complete_variants(table, catalogue)
    _find_availability(table, catalogue)
    _choose_attributes(table, catalogue)
    catalogue.used |= {*vector_columns, *catalogue.categories, *filter(None, [catalogue.price])}
    return catalogue


def _complete_variants(table: Table, catalogue: Catalogue) -> None:
    """A variant's empty words are those that the other rows of its product agree on."""
    group = find_column(table, ITEM_GROUP, catalogue.columns)
    names = {catalogue.title, *catalogue.descriptive} - {None}
    if group in catalogue.columns and names:
        filled = ", ".join(
            f"coalesce({c}, if(min({c}) OVER w = max({c}) OVER w, min({c}) OVER w, NULL)) AS {c}"
            for c in map(catalogue.sql, names)
        )
        table.reading.rows(
            f"CREATE OR REPLACE TABLE items AS SELECT * REPLACE ({filled}) FROM items "
            f"WINDOW w AS (PARTITION BY coalesce({catalogue.sql(group)}, item_id))"
        )


def _find_availability(table: Table, catalogue: Catalogue) -> None:
    reading, column = table.reading, find_column(table, AVAILABLE, catalogue.columns)
    catalogue.available = column if column in catalogue.columns else None
    if count := reading.value(f"SELECT count(*) FROM ({catalogue.sold_out})"):
        remedy = "Set data.available_column to none to recommend them all the same."
        if reading.strict and count == reading.value("SELECT count(*) FROM items"):
            raise InputError(f'{table.name}: by "{column}", no item is available.\n{remedy}')
        reading.note(
            "items", f'Not available by "{column}", and so in no list: {count:,}. {remedy}'
        )


def served_name(column: str) -> str:
    """What a catalogue column is called in `Inputs.items`, whose own names it must not take."""
    name = re.sub(RECBOLE_TYPE, "", column)
    return f"{name}_" if name in ("item_id", "title", "text", "vector") else name


def _choose_attributes(table: Table, catalogue: Catalogue) -> None:
    reading, columns = table.reading, [c for c in catalogue.columns if c != catalogue.title]
    rows, filled = reading.value("SELECT count(*) FROM items"), {}
    for name in columns:
        cell = catalogue.sql(name)
        [(count, values, has_words, has_fractions)] = reading.rows(
            f"SELECT count({cell}), count(DISTINCT {cell}), "
            rf"bool_or(regexp_matches({cell}, '\pL')), "
            f"bool_or(number({cell}) % 1 > 0) FROM items"
        )
        if has_words and name in catalogue.descriptive and not catalogue.vector_size:
            catalogue.used.add(name)
        groups = count >= max(MIN_FILLED * rows, MIN_ITEMS_PER_VALUE * values) and values > 1
        if groups and (has_words or not has_fractions) and not matching([name], _NO_CATEGORY):
            filled[name] = count
    chosen = sorted(filled, key=lambda name: -filled[name])[:MAX_CATEGORIES]
    if named := reading.settings.attribute_columns if reading.strict else []:
        found = (named_column(table, "attribute_columns", n) for n in named if n != NO_COLUMN)
        chosen = columns = [name for name in dict.fromkeys(found) if name in columns]
    catalogue.price = min(matching(columns, PRICE), key=len, default=None)
    catalogue.categories = sorted(set(chosen) - {catalogue.price})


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
    logged = "|".join(spelled(mapping["item_id"]) for mapping in reading.columns.values())
    names = f"{logged}|{CATALOGUE_ID.pattern}|variant(id|sku)|(url)?handle"
    candidates = list(filter(None, nested_matching(table.columns, names)))
    if len(candidates) > 1:
        table.load("raw", ", ".join(f"{table.text(c)} AS {table.raw(c)}" for c in candidates))
        covers = (
            f"SELECT sum(n * (item_id IN ({{}}))::INT) >= {MIN_COVERAGE} * sum(n) FROM events_items"
        )
        ids = {c: without_point_zero(reading, "raw", table.raw(c)) for c in candidates}
        candidates = [
            c for c in candidates if reading.value(covers.format(f"SELECT {ids[c]} FROM raw"))
        ] or candidates
    same = matching(candidates, logged) or candidates
    if len(same) == 1:
        reading.columns["items"] = {"item_id": same[0]}
        return same[0]
    return need_column(table, CATALOGUE_ID, candidates)


def _descriptive(table: Table, columns: list[str]) -> list[str]:
    named, strict = table.reading.settings.text_columns, table.reading.strict
    for name in (name for name in named if strict and name != NO_COLUMN):
        named_column(table, "text_columns", name)
    return descriptive_columns(columns, named)


def descriptive_columns(columns: list[str], named: list[str]) -> list[str]:
    """Those that may follow the title in an item's text, in order. named: `data.text_columns`."""
    if named:
        found = ([name] if name in columns else matching(columns, spelled(name)) for name in named)
        return [column for matches in found for column in matches]
    other_ids = [name for name in columns if re.search(r"(\b|_)(?i:id)\b|[a-z]I[dD]$", name)]
    left_out = nested_matching(columns, _NOT_DESCRIPTIVE) + other_ids
    # An encoder cuts long text short, so the long columns come last.
    return sorted(
        (name for name in columns if name not in left_out),
        key=lambda name: (bool(matching([name], _LONG_TEXT)), fold(name), name),
    )
