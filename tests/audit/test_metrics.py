import numpy as np
import pytest
from sklearn import metrics as oracle

from fairsid.audit import metrics
from fairsid.data.counts.activity import popularity_groups
from fairsid.ragged import Ragged


def test_ndcg_and_recall_on_baskets_match_scikit_learn():
    random = np.random.default_rng(0)
    scores, relevant = random.random((50, 12)), random.random((50, 12)) < 0.3
    relevant[:, 0] = True
    lists = np.argsort(-scores)[:, :4]
    targets = Ragged.from_lists([np.flatnonzero(row) for row in relevant])
    assert metrics.ndcg(lists, targets).mean() == pytest.approx(
        oracle.ndcg_score(relevant, scores, k=4)
    )
    shown = scores >= np.sort(scores)[:, [-4]]
    expected = oracle.recall_score(relevant, shown, average="samples")
    assert metrics.recall(lists, targets).mean() == pytest.approx(expected)


def test_an_empty_slot_is_never_a_hit():
    assert metrics.recall(np.array([[0, -1], [-1, -1]]), Ragged.from_lists([[3], [0]])).sum() == 0


def test_gini_is_the_mean_absolute_difference_over_twice_the_mean():
    counts = np.array([0, 0, 1, 7, 2, 30])
    expected = np.abs(counts[:, None] - counts).mean() / (2 * counts.mean())
    assert metrics.gini(counts) == pytest.approx(expected)


def test_group_unfairness_is_share_of_slots_minus_share_of_histories():
    groups = popularity_groups(np.array([1, 50, 9, 3, 20]))
    overlapping = Ragged(np.array([1, 4, 0]), starts=np.array([0, 0]), ends=np.array([1, 3]))
    gaps = metrics.group_unfairness(np.array([[1, 2], [1, 3], [1, -1]]), overlapping, groups)
    assert gaps == pytest.approx([3 / 5 - 2 / 4, -1 / 4, 1 / 5, 1 / 5, -1 / 4])


def test_calibration_figures():
    predicted, outcomes = np.repeat([0.2, 0.9], 50), np.arange(100) % 5 < 2
    assert metrics.log_losses(predicted, outcomes).mean() == pytest.approx(
        oracle.log_loss(outcomes, predicted)
    )
    assert metrics.calibration_error(predicted, outcomes) == pytest.approx((0.2 + 0.5) / 2)
