import numpy as np
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from fairsid.calibration.calibrator import CalibrateSettings, Calibrator, Scored


def bent_scores(rows, seed):
    """Scores on a wrong scale, whose true probability also falls with position."""
    random = np.random.default_rng(seed)
    scores, positions = random.normal(20, 2, rows), random.integers(1, 4, rows)
    truth = (0.02 + 0.6 / (1 + np.exp(-2 * (scores - 21)))) / positions
    ones = np.ones(rows, int)
    return Scored(scores, ones, ones, positions), random.random(rows) < truth, truth


def test_it_recovers_the_true_probability_and_beats_platt_and_plain_isotonic_regression():
    (train, outcomes, _), (test, held_out, truth) = bent_scores(30_000, 0), bent_scores(30_000, 1)
    predicted = Calibrator.fit(train, outcomes, CalibrateSettings()).probabilities(test)
    assert np.abs(predicted - truth).mean() < 0.012
    for position in (1, 2, 3):
        here = test.positions == position
        assert predicted[here].sum() == pytest.approx(truth[here].sum(), rel=0.06)
    platt = (
        LogisticRegression()
        .fit(train.scores[:, None], outcomes)
        .predict_proba(test.scores[:, None])
    )
    plain = (
        IsotonicRegression(out_of_bounds="clip").fit(train.scores, outcomes).predict(test.scores)
    )
    assert log_loss(held_out, predicted) < min(log_loss(held_out, platt), log_loss(held_out, plain))


def test_with_no_positive_the_probabilities_are_small_but_not_zero():
    scored, outcomes, _ = bent_scores(500, 0)
    predicted = Calibrator.fit(scored, outcomes & False, CalibrateSettings()).probabilities(scored)
    assert 0 < predicted.min() <= predicted.max() < 0.02
