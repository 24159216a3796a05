import pandas as pd

from fairsid.data.posted import Posted, as_table
from fairsid.data.reading.inputs import read_inputs
from fairsid.data.reading.settings import DataSettings
from fairsid.live.merging import with_posted

START = 1_700_000_000


def merged(posted, **columns):
    """The export has A, B and A, ten minutes apart."""
    rows = {"user_id": ["u", "u", "v"], "item_id": list("ABA"), "timestamp": [0, 600, 1200]}
    export = pd.DataFrame(rows | columns).assign(timestamp=lambda its: its.timestamp + START)
    events = [Posted(1, u, i, 1000 * (START + s), e, None, None) for u, i, s, e in posted]
    inputs = with_posted(
        read_inputs(export, None, None, DataSettings()), as_table(events), DataSettings()
    )
    table = inputs.events.to_pandas().assign(time=lambda its: its.time // 1000 - START)
    rows = table.drop(columns="quantity", errors="ignore").fillna("").itertuples(index=False)
    return list(map(tuple, rows)), inputs.rejections.to_pylist()


def test_what_the_export_holds_counts_once_and_the_rest_joins_it():
    posted = [("u", "A", 2, "view"), ("u", "B", 590, "view"), ("w", "B", 1300, "swipe")]
    posted += [("w", "unknown", 1400, "view"), ("v", "B", 1500, "dislike")]
    events, rejections = merged(posted, event=["view", "purchase", "view"])
    assert events == [
        ("u", "A", 0, "view"),
        ("u", "B", 590, "view"),
        ("u", "B", 600, "purchase"),
        ("v", "A", 1200, "view"),
        ("w", "B", 1300, ""),
    ]
    assert rejections == [{"user_id": "v", "item_id": "B", "barred": True}]


def test_a_click_is_not_learnt_as_one_of_an_export_s_orders():
    events, _ = merged([("u", "A", 1, "purchase"), ("v", "B", 1300, "click")], quantity=[1, 2, 1])
    assert [event[3] for event in events] == ["purchase"] * 3 + ["view"]
