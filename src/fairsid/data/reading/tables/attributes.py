"""Which of a catalogue's columns are text for an encoder, categories, and the price."""

import re

from fairsid.data.names import RECBOLE_TYPE, fold
from fairsid.data.reading.fields.columns import matching, named_columns, nested_matching, spelled
from fairsid.data.reading.fields.roles import AVAILABLE, ITEM_CODES, ITEM_GROUP, PRICE
from fairsid.data.reading.table import Table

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


def served_name(column: str) -> str:
    """What a catalogue column is called in `Inputs.items`, whose own names it must not take."""
    name = re.sub(RECBOLE_TYPE, "", column)
    return f"{name}_" if name in ("item_id", "title", "text", "vector") else name


def choose_attributes(table: Table, cells: dict[str, str], worded: list[str]) -> None:
    """cells: SQL for the columns besides the title. worded: those that an encoder may read."""
    reading, columns = table.reading, list(cells)
    rows, filled = reading.value("SELECT count(*) FROM items"), {}
    for name, cell in cells.items():
        [(count, values, has_words, has_fractions)] = reading.rows(
            f"SELECT count({cell}), count(DISTINCT {cell}), "
            rf"bool_or(regexp_matches({cell}, '\pL')), "
            f"bool_or(number({cell}) % 1 > 0) FROM items"
        )
        if has_words and name in worded:
            table.used.add(name)
        groups = count >= max(MIN_FILLED * rows, MIN_ITEMS_PER_VALUE * values) and values > 1
        if groups and (has_words or not has_fractions) and not matching([name], _NO_CATEGORY):
            filled[name] = count
    chosen = sorted(filled, key=lambda name: -filled[name])[:MAX_CATEGORIES]
    if reading.settings.attribute_columns and reading.strict:
        chosen = columns = [c for c in named_columns(table, "attribute_columns") if c in cells]
    price = min(matching(columns, PRICE), key=len, default=None)
    table.used |= {*chosen, *filter(None, [price])}
    reading.summary.price = price and served_name(price)
    reading.summary.categories = [served_name(name) for name in sorted(set(chosen) - {price})]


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
