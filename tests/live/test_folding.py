import numpy as np
import pytest

from fairsid.data.counts.activity import NEIGHBOURS
from fairsid.data.counts.counting import count_activity
from fairsid.data.counts.folding import Trails, fold
from fairsid.data.posted import SAME_WITHIN, held_by


def dense(table):
    matrix = np.zeros((len(table.lengths),) * 2)
    matrix[np.arange(len(matrix)).repeat(table.lengths), table.items] = table.weights
    return matrix


@pytest.fixture(scope="module")
def counted(dataset):
    events, nobody = dataset.events, np.zeros((0, 0), int)
    is_new = events.time > np.quantile(events.time, 0.95)
    before, whole = (
        count_activity(its, dataset.listed, nobody) for its in (events[~is_new], events)
    )
    trails = Trails(events.user, events.item, events.time, is_new, events.is_target)
    return before, fold(before, trails, events.time.max()), whole


def test_folded_demand_is_that_of_a_whole_count(counted):
    _, folded, whole = counted
    for name in ("events", "users", "returners", "age", "idle", "burst", "recent", "steady"):
        np.testing.assert_allclose(folded.columns[name], whole.columns[name], 1e-3, 1e-4)
    assert folded.columns["last_tenth"].sum() == pytest.approx(
        whole.columns["last_tenth"].sum(), 0.02
    )
    assert folded.newest_time == whole.newest_time


@pytest.mark.parametrize("name", NEIGHBOURS)
def test_folded_neighbours_come_close_to_a_whole_count(counted, name):
    before, folded, whole = (dense(activity.neighbours[name]) for activity in counted)
    assert np.square(folded - whole).sum() < 0.25 * np.square(before - whole).sum()


def test_an_export_s_event_stands_for_one_posted_event_at_about_its_time():
    posted = [(1, 1000, 0), (1, 3000, 0), (1, 1000, 1), (2, 1000, 0), (3, 0, -1), (4, 0, 0)]
    export = [(1, 1200, 0), (2, 1001 + SAME_WITHIN, 0), (3, 500, 1), (5, 0, 0)]
    ours, theirs = (np.array(rows).T for rows in (posted, export))
    assert held_by(ours, theirs).tolist() == [True, False, False, False, True, False]
    evening = np.array([(1, 80_000_000, 0), (1, 90_000_000, 0)]).T
    assert held_by(evening, np.array([(1, 0, -1)]).T, by_day=True).tolist() == [True, False]
