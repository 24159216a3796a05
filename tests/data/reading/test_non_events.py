"""Rows that are no sign of interest, or nobody's."""

import pyarrow as pa
import pytest

from fairsid.data.reading.inputs import read_items
from fairsid.data.reading.settings import DataSettings

FEES = {
    "POST": "POSTAGE",
    "DOT": "DOTCOM POSTAGE",
    "M": "Manual",
    "C2": "CARRIAGE",
    "BANK CHARGES": "Bank Charges",
    "B": "Adjust bad debt",
    "23444": "Next Day Carriage",
    "99001": "Shipping & Handling",
}
GOODS = {
    "10001": "Manual",
    "10002": "Postage stamp album",
    "10003": "Die kleine Fee",
    "PADS": "Pads",
}


def counts(inputs):
    return inputs.summary.users, inputs.summary.items, inputs.summary.events


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("guests-zero.csv", {}, (10, 5, 20)),
        ("guests-na.csv", {}, (10, 5, 20)),
        ("guests-zero.csv", {"guest_ids": ["guest"]}, (11, 5, 60)),
        ("order-status.csv", {}, (3, 2, 3)),
        ("order-status.csv", {"status_column": "none"}, (3, 4, 6)),
        ("future-time.csv", {}, (2, 3, 4)),
        ("ga4-flat.csv", {"user_column": "user_pseudo_id"}, (3, 4, 5)),
        ("dislikes.csv", {"min_rating": 4}, (3, 2, 4)),
    ],
)
def test_an_export_keeps_only_its_events(read, exports, name, settings, expected):
    inputs = read(exports / name, **settings)
    assert counts(inputs) == expected
    rows = len((exports / name).read_text().splitlines()) - 1
    assert sum(inputs.summary.dropped.values()) == rows - expected[2]


def test_a_user_0_of_ordinary_size_stays_a_user(read):
    rows = [f"{user},i{n}" for user in ("0", "NA", "7") for n in range(30 if user == "0" else 12)]
    assert counts(read("user_id,item_id\n" + "\n".join(rows))) == (3, 30, 54)


def test_an_order_s_status_may_stand_on_its_first_row_or_on_one_line(read, rows):
    inputs = read(
        "order_id,user_id,item_id,Financial Status,Fulfillment Status\n"
        "1,u,a,Refunded,fulfilled\n1,u,b,,\n2,u,c,paid,CANCELED\n2,u,d,paid,fulfilled\n"
        "3,u,e,partially_refunded,\n4,u,f,wc-failed,\n"
    )
    assert rows(inputs.events, "item_id") == [("d",), ("e",)]
    assert rows(inputs.rejections) == [("u", "a", False), ("u", "b", False)]


def test_what_was_sent_back_is_seen_a_dislike_bars_and_what_was_shown_is_neither(
    read, rows, exports
):
    log = [
        ("a", "return", 1),
        ("b", "purchase", -2),
        ("c", "Thumbs Down", 1),
        ("c", "view", 1),
        ("d", "dislike", 1),
        ("d", "purchase", 1),
        ("e", "impression", 1),
        ("f", "view_item_list", 1),
        ("g", "purchase", 0),
    ]
    text = "user_id,item_id,event,quantity\n" + "".join(f"u,{i},{e},{q}\n" for i, e, q in log)
    for settings in ({}, {"event_types": ["view", "purchase"]}):
        found = rows(read(text, **settings).rejections, "item_id", "barred")
        assert found == [("a", False), ("b", False), ("c", True)]
    rated = read(exports / "dislikes.csv", min_rating=4).rejections
    assert rows(rated) == [("u1", "b", True), ("u2", "b", True)]


@pytest.mark.parametrize("with_catalogue", [False, True])
def test_plain_fees_are_left_out_with_a_note_and_goods_that_sound_like_them_stay(
    read, with_catalogue
):
    titles = FEES | GOODS | {f"2{n:04d}": f"Mug {n}" for n in range(40)}
    lines = "".join(f"u,{item},{title}\n" for item, title in titles.items())
    files = ["user_id,StockCode,Description\n" + lines + "v,POST,POSTAGE\n"]
    files += ["x,StockCode,Description\n" + lines] * with_catalogue
    inputs = read(*files)
    assert set(inputs.items["item_id"].to_pylist()) == titles.keys() - FEES.keys()
    assert (counts(inputs), inputs.summary.dropped) == ((1, 44, 44), {"fee or postage": 9})
    assert any('"POST"' in note and "keep_items" in note for note in inputs.summary.notes)
    assert counts(read(*files, keep_items=["POST"])) == (2, 45, 46)


@pytest.mark.parametrize("word", ["Cancelled by customer", "order_failed", "VOIDED", "chargeback"])
@pytest.mark.parametrize("column", ["status", "event_type"])
def test_a_failure_is_no_event_as_a_status_or_as_a_type(read, column, word):
    assert counts(read(f"user_id,item_id,{column}\nu,a,{word}\nv,b,paid\n")) == (1, 1, 1)


def test_a_rule_that_would_drop_most_of_a_log_asks_first(read, refusal):
    loans = "user_id,item_id,status\nv,a,on loan\n" + "".join(
        f"u,{n},returned\n" for n in range(99)
    )
    assert "data.status_column" in refusal(loans)
    assert counts(read(loans, status_column="none"))[2] == 100
    ahead = loans.replace("status", "date").replace("returned", "2199-01-01")
    assert "clock" in refusal(ahead.replace("on loan", "2025-01-01"))


def test_the_lowest_ratings_stay_events_but_bar_their_items(read, rows):
    text = "user_id,item_id,rating\nu,a,1\nu,b,3\nu,c,0\nu,d,2\nu,d,5\n"
    assert (counts(inputs := read(text)), rows(inputs.rejections)) == (
        (1, 4, 5),
        [("u", "a", True)],
    )
    assert not read(text, rating_column="none").rejections


def test_a_patch_s_description_is_not_taken_for_the_title():
    patch = pa.table({"item_id": ["a"], "Description": ["Dishwasher safe"]})
    [row] = read_items(patch, None, ["description"], DataSettings()).to_pylist()
    assert (row["title"], row["Description"]) == (None, "Dishwasher safe")
