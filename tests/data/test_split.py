from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairsid.data.events import Events, Part
from fairsid.data.split import SplitSettings, split_events
from fairsid.errors import InputError

logs = st.lists(st.tuples(*(st.integers(0, n) for n in (7, 9, 30))), min_size=1, max_size=80)


def events_of(rows, targets_among=range(10), **settings):
    user, item, time = np.array(sorted(rows, key=lambda row: (row[0], row[2]))).T
    hashes = np.random.default_rng(0).integers(2**64, size=user.max() + 1, dtype=np.uint64)
    is_target = np.isin(item, targets_among)
    basket, part, _ = split_events(user, time, is_target, hashes, SplitSettings(**settings))
    return Events(user, item, time, basket, part, 0 * user, 0 * user, is_target)


@given(logs, st.sampled_from(["time", "users"]))
def test_a_request_sees_all_earlier_events_and_targets_the_whole_basket(rows, method):
    events = events_of(rows, method=method, share=0.3)
    baskets = defaultdict(set)
    for user, item, time in rows:
        baskets[user, time].add(item)
    found = {}
    for requests in map(events.requests, Part):
        for row, (user, time) in enumerate(zip(requests.user, requests.time, strict=True)):
            assert (user, time) not in found
            found[user, time] = set(requests.targets.row(row))
            earlier = [i for u, i, t in sorted(rows, key=lambda r: r[2]) if u == user and t < time]
            assert requests.histories.row(row).tolist() == earlier
            before = events.histories_before(np.array([user]), np.array([time]))
            assert before.row(0).tolist() == earlier
    assert found == baskets


def test_windows_take_at_most_their_share_and_end_once_they_hold_enough_targets():
    rows = [(time % 10, 0, time) for time in range(1000)]
    for targets, length in [(None, 100), (30, 30), (500, 100)]:
        events = events_of(rows, targets=targets)
        assert events.training.time.max() == 999 - 2 * length
        assert events.time[events.part == Part.TEST].min() == 1000 - length


def test_leave_last_out_keeps_file_order_for_ties_and_trains_on_short_histories():
    events = events_of(
        [(0, 9, 1), (0, 5, 2), (0, 7, 2), (0, 3, 2), (1, 1, 1), (1, 2, 2)], method="leave_last_out"
    )
    test = events.requests(Part.TEST)
    assert (test.histories.row(0).tolist(), test.targets.row(0).tolist()) == ([9, 5, 7], [3])
    assert (len(test), events.training.item.tolist()) == (1, [9, 5, 1, 2])


def test_only_the_objective_s_events_are_targets_and_the_others_are_history():
    rows = [(0, item, time) for time, item in enumerate([1, 9, 2, 8, 3, 7, 4, 6])]
    events = events_of(rows, targets_among=[1, 2, 3, 4], method="leave_last_out")
    test = events.requests(Part.TEST)
    assert (test.histories.row(0).tolist(), test.targets.row(0).tolist()) == (
        [1, 9, 2, 8, 3, 7],
        [4],
    )
    assert (len(test), events.training.item.tolist()) == (1, [1, 9, 2, 8])


def test_earlier_windows_are_half_as_long_and_leave_most_of_the_log_to_the_first_stage(split, shop):
    for windows, count in [(0, 1), (3, 4), (50, 6)]:
        dataset = split(shop["events"], windows=windows)
        ends = np.sort(dataset.events.time).searchsorted(dataset.facts.window_starts)
        shares = np.diff(ends) / len(dataset.events)
        assert shares == pytest.approx([0.05] * count + [0.1], abs=0.002)
        assert len(dataset.first_events) == ends[0]


@pytest.mark.parametrize("method", ["time", "leave_last_out", "users"])
def test_no_user_both_tunes_and_fits_probabilities(split, shop, method):
    events = split(shop["events"], method=method).events
    tunes, fits = (set(events.user[events.part == part]) for part in (Part.TUNE, Part.FIT))
    assert min(len(tunes), len(fits)) > 10
    assert not tunes & fits


def test_held_out_users_are_never_trained_on(split, shop):
    events = split(shop["events"], method="users", share=0.2).events
    tested = set(events.user[events.part == Part.TEST])
    assert not tested & set(events.user[events.part != Part.TEST])
    assert len(tested) == pytest.approx(120, abs=30)


def test_recent_counts_hold_nothing_from_a_request_s_future(dataset):
    requests = dataset.requests(Part.TEST)
    covered = []
    for rows, activity in dataset.periods(requests.time):
        earlier = dataset.events[dataset.events.time < requests.time[rows].min()]
        counts = activity.recent_counts
        assert counts.sum() >= 250
        assert (counts <= earlier.item_counts(len(counts))).all()
        covered += rows.tolist()
    assert sorted(covered) == list(range(len(requests)))


def test_too_little_data_says_what_is_lacking(split, shop):
    with pytest.raises(InputError, match=r"follow another of the same user: \d+, of at least 50"):
        split(shop["events"][:30])


def test_an_item_that_no_catalogue_lists_is_unknown_until_its_first_event(split, shop):
    for items in (None, shop["items"]):
        dataset = split(shop["events"], items)
        times = dataset.requests(Part.TEST).time
        for rows, activity in dataset.periods(times):
            seen = set(dataset.events.item[dataset.events.time < times[rows].min()])
            expected = set() if items else set(range(len(dataset.items))) - seen
            assert set(np.flatnonzero(activity.unknown)) == expected


def test_under_leave_last_out_an_impression_goes_with_the_event_after_it(split, shop):
    dataset = split(shop["events"], None, shop["impressions"], method="leave_last_out")
    shown, events = dataset.impressions.to_pandas(), dataset.events
    following = events.histories_before(shown.user.to_numpy(), shown.time.to_numpy()).ends
    last = events.histories_before(shown.user.to_numpy(), events.time[following] + 1).ends - 1
    assert shown.part.tolist() == events.part[last].tolist()


def test_when_events_have_only_dates_a_list_s_purchases_are_not_in_its_history(split, shop):
    events = shop["events"].to_pandas()
    dataset = split(events.assign(timestamp=events.timestamp.dt.date), None, shop["impressions"])
    bought = dataset.impressions.to_pandas().query("`outcome:purchase` == 1")
    histories = dataset.events.histories_before(bought.user.to_numpy(), bought.time.to_numpy())
    assert histories.lengths.sum() > 1000
    assert not histories.holds(bought.item.to_numpy()[:, None]).any()


def test_an_item_s_events_so_far_are_those_before_the_last_refresh(dataset):
    events = dataset.events
    late = events[events.part == Part.TEST]
    found = dataset.events_so_far(late.item, late.time)
    refreshed = np.array([dataset.refreshes[dataset.refreshes <= time].max() for time in late.time])
    assert len(set(refreshed)) == 2
    assert (
        found == ((events.item == late.item[:, None]) & (events.time < refreshed[:, None])).sum(1)
    ).all()
