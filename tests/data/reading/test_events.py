import random

import pyarrow as pa
import pytest
from pydantic import ValidationError

from fairsid.data.reading.inputs import read_histories
from fairsid.data.reading.settings import DataSettings

ORDERS = """InvoiceNo,StockCode,Description,Quantity,InvoiceDate,CustomerID
1,b,Mug,1,2025-03-01 10:00,7
1,POST,Postage,1,2025-03-01 10:00,7
1,a,damaged,1,2025-03-01 10:01,7
1,b,Mug,1,2025-03-01 10:01,7
C2,a,Pan,-1,2025-03-02 10:00,7
C2,b,Mug,(1),2025-03-02 10:00,7
3,a,Pan,1,2025-03-03 10:00,7
4,a,Pan,1,2025-03-04 10:00,
4,b,Mug,1,2025-03-04 10:00,
5,b,Mug,1,2025-03-05 10:00,guest
6,a,Pan,1,2025-03-06 10:00,8
"""
CLICKS = """visitorid,itemid,event,rating
u,a,view,5
u,b,Add To Cart,3
u,b,remove_from_cart,4
u,c,Purchase,"4,5"
u,c,Refunded,
"""


def test_a_retail_log_keeps_baskets_whole_and_repeat_purchases(read, rows):
    inputs = read(ORDERS, ignore_items=["POST"], guest_ids=["guest"])
    start, day = 1740823200000, 86_400_000
    assert rows(inputs.events) == [
        ("7", "b", start),
        ("7", "a", start),
        ("7", "a", start + 2 * day),
        ("8", "a", start + 5 * day),
    ]
    dropped = {"no user": 3, "ignored item": 1, "return or zero quantity": 2, "duplicate": 1}
    assert inputs.summary.dropped == dropped
    assert rows(inputs.items) == [("a", "Pan", "Pan"), ("b", "Mug", "Mug")]


def test_an_ignored_id_that_no_row_has_is_noted(read):
    notes = read(ORDERS, ignore_items=["POST", "post"]).summary.notes
    assert 'events: No row has the item "post", which data.ignore_items names.' in notes


def test_guests_can_be_kept_with_each_order_as_a_user(read):
    users = read(ORDERS, guests_as_sessions=True, guest_ids=["guest"]).events["user_id"]
    assert users.to_pylist()[-4:] == ["guest:4", "guest:4", "guest:5", "8"]


@pytest.mark.parametrize("nobody", ["NULL", "\\N", "nan", "(not set)", "Guest"])
def test_a_placeholder_is_no_user(read, rows, nobody):
    inputs = read(f"user,item\n7.0,a\n{nobody},b\n")
    assert (rows(inputs.events), inputs.summary.dropped) == ([("7", "a", 0)], {"no user": 1})


def test_guest_ids_replace_the_usual_guests_and_look_alikes_stay_ids(read):
    inputs = read("user,item\n0,a\nNULL,b\nguest,c\nNan,NAN\n", guest_ids=["0"])
    assert any('"guest" counts as one user' in note for note in inputs.summary.notes)
    events = inputs.events
    assert events["user_id"].to_pylist() == ["guest", "Nan"]
    assert events["item_id"].to_pylist() == ["c", "NAN"]


def test_a_placeholder_is_no_item_order_or_session(read, rows):
    log = "user,item,order_id,session_id\nu,a,NULL,s\nu,b,NULL,s\nu,NULL,1,s\n,c,NULL,NULL\n"
    inputs = read(log, guests_as_sessions=True)
    assert rows(inputs.events) == [("u", "a", 0), ("u", "b", 1)]
    assert inputs.summary.dropped == {"no user": 1, "no item": 1}


@pytest.mark.parametrize("quantity", ["-1,200.5", "-1 200", "(1.200,5)", "1'200-", "\u22122 pcs"])
def test_a_return_is_known_by_its_sign(read, rows, quantity):
    log = f"user;item;qty\nu;a;1,200.5\nu;b;{quantity}\n"
    assert rows(read(log).events) == [("u", "a", 0)]


def test_the_spellings_of_a_type_are_counted_together(read):
    types = ["view", "VIEW", "view", "view.", "achet\u00e9", "achete\u0301", "purchase_refund"]
    log = pa.table({"user": list("abcdefg"), "item": ["a"] * 7, "event": types})
    assert read(log).summary.event_types == {"view": 4, "achet\u00e9": 2}
    assert read(log, event_types=["achet\u00e9"]).summary.events == 2


def test_guests_never_stop_a_run(read):
    assert read("user,item\n" + ",a\n" * 99 + "u,a\n").summary.dropped == {"no user": 99}


@pytest.mark.parametrize(
    ("settings", "items"),
    [({}, "abc"), ({"event_types": ["add_to_cart", "purchase"]}, "bc"), ({"min_rating": 4}, "ac")],
)
def test_settings_choose_the_events(read, settings, items):
    assert read(CLICKS, **settings).events["item_id"].to_pylist() == list(items)


def test_rows_that_were_shown_but_not_clicked_are_not_events(read, rows):
    inputs = read("session_id,item_id,clicked\ns,a,0\ns,b,1\ns,c,-1\n")
    assert rows(inputs.events) == [("s", "b", 0)]


def test_with_no_times_the_rows_of_an_order_share_a_rank(read, rows):
    inputs = read("order_id,user_id,product_id\n9,u,b\n2,v,a\n\n9,u,a\n1,u,b\n")
    assert rows(inputs.events) == [("u", "b", 0), ("u", "a", 0), ("v", "a", 1), ("u", "b", 2)]
    assert (inputs.summary.has_times, inputs.summary.first_time) == (False, None)


def test_a_filler_order_number_makes_no_basket(read):
    inputs = read("user,item,order_id\nu,a,0\nu,b,0\nv,a,0\nv,b,7\nv,c,7\n")
    assert inputs.events["time"].to_pylist() == [0, 1, 2, 3, 3]


def test_a_large_log_is_deduplicated_and_sorted_as_plain_python_would(read, rows, tmp_path):
    draw = random.Random(0).randrange
    log = [(f"u{draw(300)}", f"i{draw(50)}", 1_700_000_000 + draw(40)) for _ in range(150_000)]
    text = "user,item,ts\n" + "".join(f"{user},{item},{time}\n" for user, item, time in log)
    expected = sorted(dict.fromkeys(log), key=lambda event: event[2])
    inputs = read(text)
    assert rows(inputs.events) == [(user, item, time * 1000) for user, item, time in expected]
    assert inputs.summary.dropped == {"duplicate": len(log) - len(expected)}


def test_a_robot_is_dropped_unless_allowed(read):
    users = ["robot"] * 100_000 + ["ann", "bo", "ann"]
    log = pa.table({"user": users, "item": ["a"] * len(users)})
    summary = read(log).summary
    assert (summary.events, summary.users, summary.dropped) == (3, 2, {"robot user": 100_000})
    assert read(log, max_user_events=100_000).summary.users == 3


def test_a_point_zero_stays_unless_every_id_has_it(read):
    assert read("user,item\nu,1.0\nu,1\n").events["item_id"].to_pylist() == ["1.0", "1"]
    assert read("user;item\nu;1,0\nu;20,0\n").events["item_id"].to_pylist() == ["1", "20"]


def test_a_few_unreadable_rows_are_counted_and_many_stop_the_run(read, refusal):
    good = "user,item,time\n" + "".join(f"u,a,2025-03-{day:02}\n" for day in range(1, 28))
    inputs = read(good + "u,,2025-03-01\nu,a,soon\nu,a,b,2025-03-01\n")
    assert inputs.summary.dropped == {"no item": 1, "unreadable time": 1, "malformed row": 1}
    assert "line 29: no item.\n9 of 36 rows" in refusal(good + "u,,2025-03-01\n" * 9)


@pytest.mark.parametrize(
    ("header", "mapping"),
    [
        (
            "reviewerName,reviewerID,asin,reviewTime,unixReviewTime",
            "reviewerID asin unixReviewTime",
        ),
        ("asin,parent_asin,user_id,timestamp", "user_id parent_asin timestamp"),
        ("t_dat,customer_id,article_id,price", "customer_id article_id price t_dat"),
        ("event_time,product_id,user_session,user_id", "user_id product_id event_time"),
        ("USERID,movieId,Created At", "USERID movieId Created At"),
    ],
)
def test_well_known_layouts_need_no_setting(read, header, mapping):
    row = ",".join(["1740907800"] * len(header.split(",")))
    assert " ".join(read(f"{header}\n{row}\n").summary.columns["events"].values()) == mapping


@pytest.mark.parametrize(
    ("events", "settings", "cause"),
    [
        ("user,sku,product_id\nu,a,b\n", {}, '"sku", "product_id".\nSet data.item_column'),
        ("user,item,item\nu,a,b\n", {}, '"item", "item (2)"'),
        ("Kunde,item\nu,a\n", {}, 'no user_id column. Its columns are "Kunde", "item"'),
        ("user,item\nu,a\n", {"user_column": "who"}, 'no column "who"'),
        ("user,item\nu,a\n", {"min_rating": 4}, "no rating column"),
        ("user,item\nu,a\n", {"event_types": ["buy"]}, "no event_type column"),
        ("user,item\nu,a\n", {"guests_as_sessions": True}, "no session or order column"),
        ("user,item\nu,a\n", {"position_column": "item"}, "no effect"),
        ("user,item\nu,a\n", {"context_columns": ["item"]}, "no effect"),
        ("user,item,type\nu,a,view\n", {"event_types": ["buy"]}, "every row was dropped"),
    ],
)
def test_a_column_or_setting_in_doubt_is_refused(refusal, events, settings, cause):
    assert cause in refusal(events, **settings)


@pytest.mark.parametrize("settings", [{"ignore_items": [42]}, {"user_column": 1}])
def test_a_number_is_not_taken_for_an_id_or_a_name(settings):
    with pytest.raises(ValidationError, match="quotes"):
        DataSettings(**settings)


def test_a_further_file_takes_only_the_settings_that_it_can_use(rows):
    settings = DataSettings(
        user_column="Kunde",
        title_column="Name",
        min_rating=4,
        event_types=["buy"],
        guests_as_sessions=True,
        time_format="%d/%m/%Y",
        ignore_items=["POST"],
    )
    histories = pa.table({"user_id": ["u", "u"], "item_id": ["POST", "a"]})
    assert rows(read_histories(histories, settings)[0]) == [("u", "a", 0)]
