"""The exports of well-known tools: the columns that identify each, and a view in usual names.

In braces stands a pattern of folded names. It gives the first value of the columns that fit.
"""

import re
from dataclasses import dataclass

from fairsid.data.names import fold
from fairsid.data.reading.fields.columns import matching
from fairsid.data.reading.table import Table

_GENRES = "Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir "
MOVIELENS_GENRES = f"{_GENRES} Horror Musical Mystery Romance Sci-Fi Thriller War Western".split()
_PLACE = re.compile(r"\{(.*?)\}")
_OF_PRODUCT = "OVER (PARTITION BY {(url)?handle})"
_SNOWPLOW_PRODUCT = r"contexts.*ecommerceproduct\d+"


@dataclass(frozen=True)
class Layout:
    name: str
    kind: str
    known_by: str  # Patterns, each of which some column must fit.
    view: dict[str, str]
    rows: str | None = None  # Those that count.


LAYOUTS = [
    Layout(
        "Shopify orders",
        "events",
        "name email createdat lineitemname lineitemquantity",
        {
            "user_id": "{email}",
            "item_id": "coalesce(ltrim({lineitemsku}, ''''), {lineitemname})",
            "order_id": "{name}",
            "order_status": "if({cancelledat} NOTNULL, 'cancelled', NULL)",
            "quantity": "{lineitemquantity}",
            "title": "{lineitemname}",
            "brand": "{vendor}",
            "price": "{lineitemprice}",
        },
    ),
    Layout(
        "Shopify products",
        "items",
        "(url)?handle title option1value (variant)?sku (variant)?price",
        {
            # With no SKU, a variant goes by its name in the orders.
            "item_id": f"coalesce(ltrim({{(variant)?sku}}, ''''), max({{title}}) {_OF_PRODUCT} || "
            "coalesce(' - ' || nullif({option1value}, 'Default Title'), '') || "
            "coalesce(' / ' || {option2value}, '') || coalesce(' / ' || {option3value}, ''))",
            "Option1 Value": "nullif({option1value}, 'Default Title')",
            "price": "{(variant)?price}",
            "available": f"(lower(max({{status}}) {_OF_PRODUCT}) IN ('draft', 'archived') "
            f"OR lower(max({{published(ononlinestore)?}}) {_OF_PRODUCT}) = 'false' "
            "OR {(variant)?inventorytracker} NOTNULL "
            "AND number({variantinventoryqty|inventoryquantity}) <= 0 "
            "AND lower({variantinventorypolicy|continueselling.*}) IN ('deny', 'false')) "
            "IS NOT TRUE",
        },
        rows="{option1value|(variant)?(sku|price)} NOTNULL",  # The others only add an image.
    ),
    Layout(
        "WooCommerce orders",
        "events",
        "order(number|id) customeruserid sku",
        {
            "SKU": "coalesce({sku}, {itemname})",
            "user_id": r"nullif(regexp_replace({customeruserid}, '^0([.,]0)?$', ''), '')",
            "quantity": "coalesce({quantityrefund}, {quantity})",
            "price": "{itemcost}",
        },
    ),
    Layout(
        "WooCommerce products",
        "items",
        "id sku name published instock regularprice",
        {
            "SKU": "coalesce({sku}, {name})",
            "item_group_id": "coalesce({parent}, {sku}, 'id:' || {id})",
            "price": "{regularprice}",
            "available": "if(number({published}) <= 0 OR {visibilityincatalog} = 'hidden', false, "
            "in_stock({instock}))",
        },
    ),
    Layout(
        "a Merchant Center feed",
        "items",
        "id title price availability",
        {"price": r"regexp_replace({price}, ' ?\pL\pL\pL$', '')"},
    ),
    Layout("Google Analytics 4", "events", "eventname eventtimestamp userpseudoid", {}),
    Layout(
        "Segment",
        "events",
        "event timestamp anonymousid|userid receivedat|messageid properties.+",
        {
            "item_id": "coalesce({properties(products)?productid}, {properties(products)?sku})",
            "event_type": "coalesce({event}, {type})",
            "quantity": "{properties(products)?quantity}",
            "title": "{properties(products)?name}",
            "category": "{properties(products)?category}",
            "brand": "{properties(products)?brand}",
            "price": "{properties(products)?price}",
        },
    ),
    Layout(
        "Snowplow",
        "events",
        "collectortstamp domainuserid",
        {
            "timestamp": "coalesce({derivedtstamp}, {collectortstamp})",
            "item_id": f"{{tisku|{_SNOWPLOW_PRODUCT}id}}",
            "event_type": r"coalesce(replace({unstructevent.*ecommerceaction\d+type}, "
            "'list_view', 'view_item_list'), {eventname}, {event})",
            "session_id": "{domainsessionid}",
            "order_id": "{tiorderid}",
            "quantity": f"{{tiquantity|{_SNOWPLOW_PRODUCT}quantity}}",
            "title": f"{{tiname|{_SNOWPLOW_PRODUCT}name}}",
            "category": f"{{ticategory|{_SNOWPLOW_PRODUCT}category}}",
            "price": f"{{tiprice|{_SNOWPLOW_PRODUCT}price}}",
        },
    ),
    Layout(
        "MovieLens 100K films",
        "items",
        "imdburl filmnoir",
        {
            "genres": "concat_ws('|', {})".format(
                ", ".join(f"if({{{fold(g)}}} = '1', $${g}$$, NULL)" for g in MOVIELENS_GENRES)
            )
        },
    ),
]


def apply_layout(table: Table) -> None:
    """Add the view's columns, as far as the export has what they need and lacks them."""
    own, reading = list(table.columns), table.reading
    fitting = (
        layout
        for layout in LAYOUTS
        if layout.kind == table.kind and all(matching(own, p) for p in layout.known_by.split())
    )
    if (layout := next(fitting, None)) is None:
        return
    reading.summary.layouts[table.kind] = layout.name

    def cell(place: re.Match[str]) -> str:
        return f"coalesce({', '.join(map(table.text, [*matching(own, place[1]), None]))})"

    added, condition = {}, _PLACE.sub(cell, layout.rows or "")
    for name, sql in layout.view.items():
        origins = [column for pattern in _PLACE.findall(sql) for column in matching(own, pattern)]
        namesakes = matching(own, fold(name))
        if origins and set(namesakes) <= set(origins):
            added[(namesakes or [name])[0]] = _PLACE.sub(cell, sql)
            table.origins[(namesakes or [name])[0]] = list(dict.fromkeys(origins))
    table.columns = ["" if name in added else name for name in own] + list(added)
    table.types = {name: kind for name, kind in table.types.items() if name not in added}
    cells = "".join(f", ({sql})::VARCHAR AS {table.raw(name)}" for name, sql in added.items())
    table.view = f"(SELECT * {cells} FROM $scan {condition and f'WHERE {condition}'})"
