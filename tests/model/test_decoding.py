import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cosine_similarity

from fairsid.model.exact import id_log_probs, score_all
from fairsid.model.network import GenerativeModel
from fairsid.model.ranking import Restrictions, rank, score_items
from fairsid.model.scorer import Policy, Scorer, Weights
from fairsid.ragged import Ragged
from fairsid.training.losses import id_loss

HISTORIES = Ragged.from_lists([[1], [5, 5, 9], list(range(20, 32))])
WEIGHTS = Weights(
    similar=1, own=0.5, own_count=0.3, own_popular=-0.2, recent=0.2, popular=-0.1, new=0.4
)
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]


def scorer_of(model, beam_width=60, weights=WEIGHTS, **policy):
    chosen = Policy(beam_width=beam_width, exclude_seen=False, weights=weights, **policy)
    return Scorer(model, chosen, np.arange(len(model.items)) % 7)


@pytest.mark.parametrize("levels", [1, 2, 3])
@torch.no_grad()
def test_exact_scoring_matches_walking_each_item_s_id_by_hand(random_model, levels):
    model = random_model(levels)
    scorer, head, codes = scorer_of(model), model.head, model.items.codes[:, :levels]
    query = scorer.query(HISTORIES[:1])
    expected = torch.zeros(len(codes))
    for item, code in enumerate(codes):
        context, rivals = query.states[0], torch.arange(len(codes))
        for depth, token in enumerate(code):
            logits = (
                cosine_similarity(head.outputs[depth], context + head.steps[depth](context)) / 0.07
            )
            expected[item] += logits[token] - logits[codes[rivals, depth].unique()].logsumexp(0)
            context, rivals = (
                context + head.prefixes[depth, token],
                rivals[codes[rivals, depth] == token],
            )
        logits = cosine_similarity(scorer.table, context + head.steps[-1](context)) / 0.07
        expected[item] += logits[item] - logits[rivals].logsumexp(0)
    assert torch.allclose(id_log_probs(scorer, query)[0], expected, atol=1e-4)
    assert expected.exp().sum() == pytest.approx(1, abs=1e-4)
    states, targets = query.states.expand(len(codes), -1), torch.arange(len(codes))
    assert id_loss(model, scorer.units, states, targets) == pytest.approx(
        -expected.mean().item(), abs=1e-4
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("levels", [1, 2, 3])
def test_a_beam_as_wide_as_the_catalogue_matches_exact_scoring(random_model, levels, device):
    scorer = scorer_of(random_model(levels, device=device), strength=0.3)
    items, scores = rank(scorer, HISTORIES, k=10)
    exact = score_all(scorer, scorer.query(HISTORIES)).topk(10)
    assert items.tolist() == exact.indices.tolist()
    assert scores == pytest.approx(exact.values.cpu().numpy(), abs=1e-4)
    named = score_items(scorer, HISTORIES, Ragged.from_lists(items.tolist()))
    assert named == pytest.approx(scores.ravel(), abs=1e-4)


@given(st.lists(st.integers(0, 59), max_size=150), st.booleans(), st.integers(1, 70), st.booleans())
def test_a_narrow_beam_still_fills_the_list_with_distinct_eligible_items(
    random_model, listed, allows, k, has_history
):
    scorer = scorer_of(random_model(3), beam_width=1)
    histories = Ragged.from_lists([[3, 4], [7] * has_history])
    restrictions = Restrictions(Ragged.from_lists([[], listed]), np.array([False, allows]))
    found = [item for item in rank(scorer, histories, k, restrictions)[0][1] if item >= 0]
    eligible = set(listed) if allows else set(range(60)) - set(listed)
    assert len(set(found)) == len(found) == min(k, len(eligible))
    assert set(found) <= eligible


@pytest.mark.parametrize("frequencies", ["item", "prefix", "token"])
def test_the_frequency_correction_follows_its_formula_and_favours_the_tail(
    random_model, frequencies
):
    model = random_model(2)
    codes, counts = model.items.codes.numpy(), model.items.counts.numpy()
    plain, corrected = (scorer_of(model, frequencies=frequencies, strength=s) for s in (0, 2))
    same = codes[:, None] == codes
    second = same[..., 1] & (same[..., 0] | (frequencies == "token"))
    by_token = np.log1p(same[..., 0] @ counts) / 2 + np.log1p(second @ counts)
    expected = np.log1p(counts) if frequencies == "item" else by_token
    query = plain.query(HISTORIES)
    assert (score_all(plain, query) - score_all(corrected, query))[0] == pytest.approx(
        2 * expected, abs=1e-4
    )
    assert (
        counts[rank(corrected, HISTORIES, 10)[0]].mean()
        < counts[rank(plain, HISTORIES, 10)[0]].mean()
    )


def test_priors_steer_the_beam_to_items_that_the_model_would_prune(random_model):
    model, history = random_model(3), Ragged.from_lists([[17]])
    buys_again = scorer_of(model, beam_width=1, weights=Weights(own=50))
    assert rank(buys_again, history, 1)[0].tolist() == [[17]]
    trending = scorer_of(model, beam_width=1, weights=Weights(recent=10))
    assert rank(trending.as_of(999 * np.eye(60)[41]), history, 1)[0].tolist() == [[41]]


def test_a_saved_model_scores_the_same(random_model, tmp_path):
    model = random_model()
    model.save(tmp_path / "model")
    loaded = GenerativeModel.load(tmp_path / "model", model.device)
    assert np.array_equal(*(rank(scorer_of(m), HISTORIES, 60)[1] for m in (model, loaded)))
