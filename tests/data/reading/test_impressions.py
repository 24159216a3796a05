import pyarrow as pa
import pytest

SHOWN = """Request ID,User,Item,Rank,Time,Device,Purchased,Clicked,Dwell
r2,v,c,0,1740907900,MOBILE,no,0,1
r1,u,a,0,1740907800,mobile,,0,1
r1,u,b,1,1740907800,mobile,no,0,1
r1,u,b,1,1740907805,mobile,yes,TRUE,9
r3,,a,0,1740907990,,no,1,1
"""


def test_impressions_are_normalised_and_their_clicks_serve_as_events(read, rows):
    inputs = read(impressions=SHOWN)
    assert rows(inputs.impressions) == [
        ("r1", "u", "a", 1, 1740907800000, 0, 0, "mobile"),
        ("r1", "u", "b", 2, 1740907800000, 1, 1, "mobile"),
        ("r2", "v", "c", 1, 1740907900000, 0, 0, "mobile"),
    ]
    assert inputs.impressions.schema == pa.schema(
        dict.fromkeys(["request_id", "user_id", "item_id"], pa.string())
        | {"position": pa.int32(), "time": pa.int64(), "click": pa.int8(), "purchased": pa.int8()}
        | {"device": pa.string()}
    )
    assert (inputs.summary.outcomes, inputs.summary.contexts) == (
        ["click", "purchased"],
        ["device"],
    )
    assert inputs.summary.dropped == {"impressions: no user": 1, "impressions: duplicate": 1}
    assert rows(inputs.events) == [("u", "b", 1740907800000)]
    assert inputs.items["item_id"].to_pylist() == ["a", "b", "c"]


def test_a_column_setting_that_only_the_events_need_leaves_the_impressions_alone(read, rows):
    events = "Kunde,item,date\nu,d,01/02/2025\n"
    inputs = read(events, None, SHOWN, user_column="Kunde", time_format="%d/%m/%Y")
    assert rows(inputs.events) == [("u", "d", 1738368000000)]
    assert inputs.impressions["user_id"].to_pylist() == ["u", "u", "v"]


def test_with_no_request_ids_a_user_and_a_time_make_a_request(read):
    shown = "user,item,pos,ts,click\nu,a,1,5,1\nu,b,2,5,0\nu,a,1,6,0\n"
    first, second, third = read(impressions=shown).impressions["request_id"].to_pylist()
    assert first == second != third


def test_clicks_may_have_a_decimal_comma(read):
    shown = "user;item;pos;ts;click\nu;a;1,0;5;1,0\nu;b;2,0;5;0,0\n"
    assert read(impressions=shown).impressions["click"].to_pylist() == [1, 0]


def test_with_no_times_clicks_and_requests_share_their_ranks(read, rows):
    inputs = read(impressions="request,user,item,pos,click\nr,u,a,1,0\nr,u,b,2,0\ns,u,a,1,1\n")
    assert inputs.impressions["time"].to_pylist() == [0, 0, 1]
    assert rows(inputs.events) == [("u", "a", 1)]


@pytest.mark.parametrize(
    ("events", "shown", "cause"),
    [
        (None, "user,item,ts,click\nu,a,1,1\n", "no position column"),
        (None, "user,item,ts,pos\nu,a,1,1\n", "no click column"),
        (None, "user,item,ts,pos,click\nu,a,1,1,0\n", "no clicks to serve as events"),
        (None, "user,item,ts,pos,click\nu,a,1,1,7\n", 'line 2: click not 0 or 1 "7"'),
        (None, "user,item,ts,pos,click\nu,a,1,1.5,1\n", 'line 2: unreadable position "1.5"'),
        ("user,item\nu,a\n", SHOWN, "both need times"),
    ],
)
def test_impressions_that_cannot_serve_are_refused(refusal, events, shown, cause):
    assert cause in refusal(events, None, shown)
