import numpy as np
import pytest

from fairsid.data.reading.inputs import read_inputs
from fairsid.data.reading.settings import DataSettings
from fairsid.workspace.export_profile import IntakeSettings, Profile, large_changes


@pytest.fixture(scope="module")
def log(shop):
    events = shop["events"].to_pandas()
    return events.assign(event_type=np.where(events.index % 5, "view", "purchase"))


def shuffled(log, column):
    return log.assign(**{column: np.random.default_rng(0).permutation(log[column])})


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
        (lambda log: shuffled(log, "user_id"), "gone or changed"),
        (lambda log: shuffled(log, "item_id"), "gone or changed"),
        (lambda log: shuffled(log, "timestamp"), "gone or changed"),
        (lambda log: log.sort_values("user_id")[: int(0.9 * len(log))], "gone or changed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_only_a_large_change_stops_a_run(log, export, message):
    last, new = (
        Profile.of(read_inputs(events, None, None, DataSettings()), DataSettings())
        for events in (log[:-100], export(log))
    )
    changes = large_changes(last, new, IntakeSettings())
    assert [message in change for change in changes] == ([True] if message else [])


@pytest.mark.parametrize("cut", ["events", "items"])
def test_a_file_that_newly_stops_within_a_line_and_has_fewer_rows_stops_a_run(
    log, shop, tmp_path, cut
):
    tables, profiles = (
        {"events": log.sort_values("user_id"), "items": shop["items"].to_pandas()},
        [],
    )
    for kept in (None, -200):
        for name, table in tables.items():
            (tmp_path / name).write_text(table.to_csv(index=False)[: kept if name == cut else None])
        inputs = read_inputs(tmp_path / "events", tmp_path / "items", None, DataSettings())
        profiles.append(Profile.of(inputs, DataSettings()))
    [change] = large_changes(*profiles, IntakeSettings())
    assert f"Its {cut} file has fewer rows" in change


def test_visitors_who_sign_in_are_no_loss_but_a_catalogue_that_sells_out_is(log):
    visits = log[:600].rename(columns={"user_id": "anonymous_id"})
    items = visits[["item_id"]].drop_duplicates()
    last, new = (
        Profile.of(read_inputs(events, catalogue, None, DataSettings()), DataSettings())
        for events, catalogue in [
            (visits.assign(user_id=""), items.assign(stock=1)),
            (visits.assign(user_id="u" + visits.anonymous_id), items.assign(stock=items.index % 2)),
        ]
    )
    [change] = large_changes(last, new, IntakeSettings())
    assert "available items" in change
    assert not large_changes(last, new, IntakeSettings(max_shrinkage=1))
