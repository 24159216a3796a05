"""What shops and analytics tools export."""

import json
from datetime import datetime

import pyarrow as pa
import pytest

from fairsid.recommend.where import meets

# The layout, and each event's user and item in the order of their times.
LOGS = {
    "shopify-orders.csv": ("Shopify orders", "a KET-1,a APR-B,b KET-1,c TRW-1,c APR-R,a TRW-1"),
    "woo-orders.csv": ("WooCommerce orders", "11 KET-1,11 APR-B,12 TRW-1,11 APR-R,11 KET-1"),
    "ga4-nested.jsonl": ("Google Analytics 4", "m1 KET-1,m1 KET-1,m1 APR-B,p2 TRW-1,p3 APR-R"),
    "ga4-flat.csv": ("Google Analytics 4", "m1 KET-1,m1 KET-1,m1 APR-B,p2 TRW-1,p3 APR-R"),
    "segment.jsonl": ("Segment", "u1 KET-1,u1 APR-B,u2 TRW-1,u3 APR-R"),
    "snowplow.csv": ("Snowplow", "u1 KET-1,u1 APR-B,u1 APR-B,u2 TRW-1,u2 KET-1,u3 APR-R,u3 TRW-1"),
    "clickstream.csv": (None, "u1 a,u2 b,u2 a"),
    "order-numbers.csv": (None, "2 200,1 100,1 200,2 100,1 400,1 300,1 100"),
}


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.mark.parametrize("name", LOGS)
def test_a_log_needs_no_setting(read, rows, exports, name):
    inputs, (layout, expected) = read(exports / name), LOGS[name]
    events = rows(inputs.events, "user_id", "item_id")
    assert ",".join(f"{user.partition('@')[0]} {item}" for user, item in events) == expected
    assert inputs.summary.layouts.get("events") == layout
    assert (None in inputs.items["title"].to_pylist()) == (layout is None)
    if layout == "Shopify orders":
        assert len(set(rows(inputs.events, "user_id", "time"))) == 4
        assert meets(inputs.items, {"price": {"max": 12}}).tolist() == [True, True, False, True]
        assert inputs.summary.price is None
    if layout == "Snowplow":
        assert inputs.summary.first_time == "2025-03-01T09:30:00Z"


@pytest.mark.parametrize(
    ("log", "catalogue", "column", "values", "sold_out"),
    [
        ("sku-events.csv", "shopify-products.csv", "Vendor", "Hestia Hestia Norvale Fernly", []),
        ("id-events.csv", "woo-products.csv", "SKU", "KET-1 APR-B APR-R TRW-1", ["46"]),
        ("sku-events.csv", "merchant.xml", "price", "12.0 12.0 24.5 7.99", ["APR-R"]),
        ("typed-events.csv", "long-properties.csv", "category", "Kitchen Textiles Garden", ["20"]),
    ],
)
def test_a_catalogue_needs_no_setting(read, exports, log, catalogue, column, values, sold_out):
    inputs = read(exports / log, exports / catalogue)
    assert " ".join(map(str, inputs.items[column].to_pylist())) == values
    assert inputs.sold_out_ids.to_pylist() == sold_out
    assert not inputs.summary.dropped
    assert "apron" in inputs.items["title"][1].as_py()
    assert not any("stock" in text for text in inputs.items["text"].to_pylist())


def test_shopify_s_variants_with_no_sku_meet_by_name_under_its_newer_headers(read, rows):
    orders = (
        "Name,Email,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Cancelled at\n"
        "#1,a,2025-03-02,1,Tee - Red / XL,,\n#1,a,2025-03-02,1,Mug,0042,\n"
        "#2,b,2025-03-03,1,Cap,,2025-03-04\n#2,b,2025-03-03,1,Mug,0042,\n"
    )
    products = (
        "Title,URL handle,Status,SKU,Option1 value,Option2 value,Price,Inventory tracker,"
        "Inventory quantity,Continue selling when out of stock\n"
        "Tee,tee,active,,Red,S,9,shopify,0,DENY\n,tee,,,Red,XL,9,shopify,0,CONTINUE\n"
        "Mug,mug,active,'0042,Default Title,,5,,0,DENY\nCap,cap,draft,,Default Title,,7,,,\n"
    )
    inputs = read(orders, products)
    assert rows(inputs.events, "user_id", "item_id") == [("a", "Tee - Red / XL"), ("a", "0042")]
    assert rows(inputs.items, "item_id", "text") == [
        ("0042", "Mug"),
        ("Cap", "Cap"),
        ("Tee - Red / S", "Tee. Red. S"),
        ("Tee - Red / XL", "Tee. Red. XL"),
    ]
    assert sorted(inputs.sold_out_ids.to_pylist()) == ["Cap", "Tee - Red / S"]


def test_segment_s_lists_and_sign_ins_are_read_across_files_with_different_keys(
    read, rows, tmp_path
):
    def call(second, anonymous, **fields):
        time = datetime(2025, 3, 2, 9, 30, second).isoformat()
        return {"anonymousId": anonymous, "timestamp": time, "messageId": second, **fields}

    viewed = {"event": "Product Viewed", "properties": {"product_id": "a"}}
    bought = {"products": [{"product_id": "b", "quantity": 2}, {"product_id": 7}]}
    (tmp_path / "1.json").write_text(lines(call(0, "x", **viewed), call(1, "shared", **viewed)))
    (tmp_path / "2.json").write_text(
        lines(
            call(2, "x", type="identify", userId="ann"),
            call(3, "shared", type="identify", userId="ann"),
            call(4, "shared", event="Order Completed", userId="bo", properties=bought),
        )
    )
    assert rows(read(tmp_path / "*.json").events, "user_id", "item_id", "quantity") == [
        ("ann", "a", None),
        ("shared", "a", None),
        ("bo", "b", 2),
        ("bo", "7", None),
    ]


@pytest.mark.parametrize("save", [lambda records: lines(*records), pa.Table.from_pylist])
def test_any_nested_log_gives_an_event_for_each_item_of_its_list(read, rows, save):
    items = [{"id": "0042", "name": "Pan", "type": "refund"}, {"id": "7", "name": "Cup"}]
    record = {"customer": {"id": "u", "name": "Ann"}, "order": {"line_items": items}, "tags": ["x"]}
    inputs = read(save([record]))
    assert rows(inputs.events, "user_id", "item_id") == [("u", "0042"), ("u", "7")]
    assert rows(inputs.items, "title") == [("Pan",), ("Cup",)]
    assert inputs.summary.columns["events"]["item_id"] == "order.line_items.id"


def test_movielens_u_item_has_titles_and_genres(read, rows):
    flags = "|".join("1" if n in (3, 4, 18) else "0" for n in range(19))
    films = f"1|Les Jouets Usés (1995)|01-Jan-1995||http://example.invalid/1|{flags}\n"
    items = read("7\t1\t5\t881250949\n", films.encode("latin-1")).items
    assert rows(items, "title", "genres[]") == [
        ("Les Jouets Usés (1995)", ["Animation", "Children's", "Western"])
    ]


def test_only_the_list_that_holds_the_item_is_expanded(read, refusal, rows):
    lines_of = {"user": "u", "line_items": [{"id": 1, "sku": "a"}]}
    beside = {"user": "u", "item_id": "a", "related": [{"item_id": "b"}, {"item_id": "c"}]}
    for record in (lines_of, beside):
        assert rows(read(lines(record)).events) == [("u", "a", 0)]
    assert "more than one list" in refusal(lines(lines_of | {"shown": [{"sku": "b"}]}))


def test_a_visitor_is_not_the_user_with_the_same_number_and_impressions_are_joined_too(read):
    events = "user_id,visitor_id,item_id,time\n17,5,a,1\n,17,b,2\n,5,c,3\n"
    inputs = read(events, None, "visitor_id,item_id,time,rank,click\n5,a,1,1,1\n17,a,2,1,0\n")
    assert inputs.events["user_id"].to_pylist() == ["17", "guest:17", "17"]
    assert inputs.impressions["user_id"].to_pylist() == ["17", "guest:17"]


def test_a_long_catalogue_takes_the_newest_value_however_its_name_is_spelt(read, rows):
    items = "item,key,value,date,note\na,name,New,2025-03-02,x\na,NAME,Old,2025-03-01,x\n-,,,,\n"
    assert rows(read("user,item\nu,a\n", items).items) == [("a", "New", "New")]
