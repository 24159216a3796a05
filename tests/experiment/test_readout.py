import json
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from fairsid.errors import InputError
from fairsid.experiment.join import impressions, log_files
from fairsid.experiment.page import render_page
from fairsid.experiment.readout import read_out
from fairsid.live.erased import Erased, hashed
from fairsid.serving.exposure import blank_out

START, TEST = 1_700_006_400, "<b>spring</b> 1=1,2=1"  # A midnight.
SHOWN = [
    ("a", "A", "top", 10),
    ("a", "A", "top", 20),
    ("a", "A", "rare", 20),
    ("b", "A", "top", 10),
]
SHOWN += [("c", "B", "rare", 10), ("d", "B", "rare", 10)]
EVENTS = [("old", "top", -n, 0) for n in range(1, 21)]
EVENTS += [("a", "top", 25, 0), ("a", "top", 30, 8), ("b", "top", 5, 100), ("b", "top", 5000, 4)]
EVENTS += [("c", "top", 20, 0), ("d", "top", 15, 0), ("d", "rare", 20, 0)]


@pytest.fixture
def logged(tmp_path):
    (folder := tmp_path / "log [1]").mkdir()
    lines = [
        {"request_id": f"{user}{seconds}", "user_id": user, "item_id": item, "position": 1}
        | {"experiment": TEST, "arm": arm}
        | {"timestamp": datetime.fromtimestamp(START + seconds, UTC).isoformat("T", "milliseconds")}
        for user, arm, item, seconds in SHOWN
    ]
    (folder / "2023-11-15-x.jsonl").write_text("\n".join([*map(json.dumps, lines), '{"cut']))
    rows = [
        {"user_id": u, "item_id": i, "time": 1000 * (START + s), "is_purchase": r > 0, "revenue": r}
        for u, i, s, r in EVENTS
    ]
    return log_files([folder]), pa.Table.from_pylist(rows)


def test_each_arm_s_figures_are_those_worked_out_by_hand(logged):
    readout = read_out(*logged, None, "clicks", 0.05)
    figures = [[its.value for its in arm.per_user.values()] for arm in readout.arms]
    assert figures == [[0.5, 1, 6], [0.5, 0, 0]]
    assert [arm.demand_gap.value for arm in readout.arms] == pytest.approx([1 / 6, 0.75])
    page = render_page(readout)
    assert "too early" in page
    assert "<b>" not in page
    with pytest.raises(InputError, match='no test "autumn"'):
        read_out(*logged, "autumn", "clicks", 0.05)


def test_an_event_clicks_the_last_list_that_held_its_item_and_erased_users_have_none(logged):
    rows = impressions(*logged).to_pylist()
    assert [(row["request_id"], row["item_id"]) for row in rows if row["click"]] == [
        ("d10", "rare"),
        ("a20", "top"),
    ]
    blank_out(logged[0], Erased("key", frozenset([hashed("key", "a")])))
    assert impressions(*logged).to_pylist() == [row for row in rows if row["user_id"] != "a"]
    assert '"a"' not in logged[0][0].read_text()
