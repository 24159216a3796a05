import numpy as np
import pytest
import torch

from fairsid.hardware import CPU
from fairsid.training import ranker
from fairsid.training.examples import Examples

WEIGHTS, REQUESTS, CANDIDATES = np.array([2, -1, 0.5, 0]), 300, 300


def examples(seed):
    """Each request's target is drawn from a softmax with known weights."""
    random = np.random.default_rng(seed)
    features = random.normal(size=(REQUESTS, CANDIDATES, len(WEIGHTS)))
    chosen = (features @ WEIGHTS + random.gumbel(size=features.shape[:2])).argmax(1)
    return Examples(
        list("abcd"),
        features.reshape(-1, len(WEIGHTS)).astype("e"),
        np.eye(CANDIDATES, dtype="f")[chosen].ravel(),
        np.full(REQUESTS, CANDIDATES),
        np.ones(REQUESTS, "f"),
        np.ones(REQUESTS, bool),
        np.zeros(REQUESTS),
        0,
    )


@pytest.mark.parametrize("error", [0, 0.5])
def test_the_drawn_candidates_give_the_loss_of_all_even_where_the_pilot_errs(error):
    given, requests = examples(0), np.arange(REQUESTS)
    judged, pilot = (ranker._new_ranker(given).requires_grad_(False) for _ in range(2))
    judged.linear[:] = torch.tensor(WEIGHTS).view(-1, 1, 1)
    pilot.linear[:] = judged.linear + error
    batches = ranker._Batches(given, judged)
    whole = batches.drawn(requests, 0.3)
    batches.draw_by(pilot)
    drawn = batches.drawn(requests, 0.3)
    assert len(whole.rows) == REQUESTS * CANDIDATES > 4 * len(drawn.rows)
    assert len(drawn.hits) == REQUESTS
    losses = [float(ranker._loss(judged, batch)) for batch in (drawn, whole)]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)


def test_a_ranker_recovers_the_logits_that_made_the_choices():
    fitted = ranker.fit_ranker(examples(0), examples(1), None, 60, CPU)
    features = torch.randn(1000, len(WEIGHTS))
    logits = fitted(fitted.scaled(features), torch.ones(1000, dtype=torch.bool))[:, 0]
    assert np.corrcoef(logits, features.numpy() @ WEIGHTS)[0, 1] > 0.9
