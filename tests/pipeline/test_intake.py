import numpy as np
import pytest

from fairsid.data.reading.inputs import read_inputs
from fairsid.data.reading.settings import DataSettings
from fairsid.pipeline.intake import IntakeSettings, Profile, large_changes


@pytest.fixture(scope="module")
def log(shop):
    events = shop["events"].to_pandas()
    return events.assign(event_type=np.where(events.index % 5, "view", "purchase"))


@pytest.mark.parametrize(
    ("export", "message"),
    [
        (lambda log: log, None),
        (lambda log: log[300:], None),
        (lambda log: log.assign(event_type=log.event_type.str.upper()), None),
        (lambda log: log[:-100][log.user_id[:-100] != log.user_id.iloc[-101]], None),
        (lambda log: log[:-200], "It ends at 2025-12"),
        (lambda log: log[len(log) // 2 :], "events, and had"),
        (lambda log: log.assign(user_id="new" + log.user_id), "0% of the earlier user ids"),
        (lambda log: log.assign(item_id=log.item_id.str[1:]), "0% of the earlier item ids"),
        (lambda log: log.assign(event_type="purchase"), "of its rows are"),
    ],
    ids=["grown", "rolled", "case", "forgotten", "stale", "cut", "users", "items", "mix"],
)
def test_only_a_large_change_stops_a_run(log, export, message):
    last, new = (
        Profile.of(read_inputs(events, None, None, DataSettings()), DataSettings())
        for events in (log[:-100], export(log))
    )
    changes = large_changes(last, new, IntakeSettings())
    assert [message in change for change in changes] == ([True] if message else [])
