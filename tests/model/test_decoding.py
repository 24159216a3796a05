from dataclasses import replace

import numpy as np
import pytest
import torch
from fairsid.model.exact import dense_and_lift, score_all
from fairsid.model.item_sets import Shelf
from fairsid.model.ranking import Restrictions, candidate_features, rank
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cosine_similarity, normalize

from fairsid.model import new_items
from fairsid.model.frequency import Correction
from fairsid.model.network import GenerativeModel
from fairsid.ragged import Ragged
from fairsid.ranking.policy import Weights
from fairsid.training.losses import sibling_loss, token_loss

HISTORIES = Ragged.from_lists([[1], [5, 5, 9], list(range(20, 32))])
WEIGHTS = Weights(
    similar=1,
    own=0.5,
    own_count=0.3,
    own_popular=-0.2,
    recent=0.2,
    popular=-0.1,
    new=0.4,
    together=0.7,
    popular_taste=0.3,
    new_taste=2,
)
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]


@pytest.mark.parametrize("levels", [1, 2, 3])
@torch.no_grad()
def test_exact_scoring_matches_walking_each_item_s_id_by_hand(scorer_of, random_model, levels):
    model = random_model(levels)
    scorer, head, codes = scorer_of(model), model.head, model.items.codes[:, :levels]
    query = scorer.query(HISTORIES[:1])
    expected = torch.zeros(len(codes))
    units, vectors = normalize(model.item_table(torch.arange(len(codes)))), model.items.vectors
    trained = model.items.counts.nonzero()[:, 0]
    for new in (model.items.counts == 0).nonzero()[:, 0]:
        likeness, nearest = (vectors[trained] @ vectors[new]).topk(20)
        units[new] = (likeness / 0.15).softmax(0) @ units[trained[nearest]]
    for item, code in enumerate(codes):
        context, rivals = query.states[0], torch.arange(len(codes))
        for depth, token in enumerate(code):
            logits = (
                cosine_similarity(head.outputs[depth], context + head.steps[depth](context)) / 0.07
            )
            expected[item] += logits[token] - logits[codes[rivals, depth].unique()].logsumexp(0)
            rivals = rivals[codes[rivals, depth] == token]
            if depth + 1 < levels:
                context = context + head.prefixes[depth, token]
        logits = units @ normalize(model.dense(query.states[0]), dim=0) / 0.07
        expected[item] += logits[item] - logits[rivals].logsumexp(0)
    assert torch.allclose(sum(dense_and_lift(scorer, query))[0], expected, atol=1e-4)
    assert expected.exp().sum() == pytest.approx(1, abs=1e-4)
    states, targets = query.states.expand(len(codes), -1), torch.arange(len(codes))
    order, leaves = model.tree.order, model.tree.levels[-1].node_of
    within = sibling_loss(model.dense_queries(states), scorer.units[order], targets, leaves[order])
    loss = token_loss(model, states, targets, model.offsets) + within
    assert loss == pytest.approx(-expected.mean().item(), abs=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("levels", "tokens", "ids"), [(1, 4, 0.5), (2, 4, 0.5), (2, 4, 0), (3, 4, 0.5), (3, 16, 0.5)]
)
def test_a_beam_as_wide_as_the_catalogue_matches_exact_scoring(
    scorer_of, random_model, levels, tokens, ids, device
):
    scorer = scorer_of(
        random_model(levels, tokens=tokens, device=device),
        weights=WEIGHTS.model_copy(update={"ids": ids}),
        correction=Correction(strength=0.3),
        unseen_bonus=-0.5,
    )
    items, scores, logits = rank(scorer, HISTORIES, k=10)
    exact = score_all(scorer, scorer.query(HISTORIES)).topk(10)
    assert items.tolist() == exact.indices.tolist()
    assert scores == pytest.approx(exact.values.cpu().numpy(), abs=1e-4)
    named = (
        candidate_features(scorer, HISTORIES, Ragged.from_lists(items.tolist()))[:, 0].cpu().numpy()
    )
    assert named == pytest.approx(logits.ravel(), abs=1e-4)


@given(
    st.lists(st.integers(0, 59), max_size=150),
    st.booleans(),
    st.integers(1, 70),
    st.booleans(),
    st.sampled_from([0, 60]),
    st.none() | st.sets(st.integers(0, 59)),
)
def test_a_narrow_beam_still_fills_the_list_with_distinct_eligible_items(
    scorer_of, random_model, listed, allows, k, has_history, exact_up_to, stocked
):
    scorer = scorer_of(random_model(3), beam_width=1, exact_up_to=exact_up_to)
    histories = Ragged.from_lists([[3, 4], [7] * has_history])
    shelf = None if stocked is None else Shelf(scorer.model.tree, np.isin(range(60), [*stocked]))
    restrictions = Restrictions(Ragged.from_lists([[], listed]), np.array([False, allows]), shelf)
    found = [item for item in rank(scorer, histories, k, restrictions)[0][1] if item >= 0]
    eligible = set(listed) if allows else set(range(60)) - set(listed)
    eligible = eligible if stocked is None else eligible & stocked
    assert len(set(found)) == len(found) == min(k, len(eligible))
    assert set(found) <= eligible


@pytest.mark.parametrize("frequencies", ["item", "prefix", "token"])
@pytest.mark.parametrize(
    ("schedule", "taus"), [("rising", (0.5, 1)), ("falling", (1, 0.5)), ("flat", (0.75, 0.75))]
)
def test_the_frequency_correction_follows_its_formula_and_favours_the_tail(
    scorer_of, random_model, frequencies, schedule, taus
):
    model = random_model(2)
    codes, counts = model.items.codes.numpy(), model.items.counts.numpy()
    correction = Correction(frequencies=frequencies, schedule=schedule, strength=2)
    plain, corrected = scorer_of(model), scorer_of(model, correction=correction)
    same = codes[:, None] == codes
    second = same[..., 1] & (same[..., 0] | (frequencies == "token"))
    by_token = taus @ np.log1p([same[..., 0] @ counts, second @ counts])
    expected = np.log1p(counts) if frequencies == "item" else by_token
    query = plain.query(HISTORIES)
    assert (score_all(plain, query) - score_all(corrected, query))[0] == pytest.approx(
        2 * expected, abs=1e-4
    )
    assert (
        counts[rank(corrected, HISTORIES, 10)[0]].mean()
        < counts[rank(plain, HISTORIES, 10)[0]].mean()
    )


def test_priors_steer_the_beam_to_items_that_the_model_would_prune(scorer_of, random_model):
    model, history = random_model(3), Ragged.from_lists([[17]])
    buys_again = scorer_of(model, beam_width=1, weights=Weights(own=50))
    assert rank(buys_again, history, 1)[0].tolist() == [[17]]
    trending = scorer_of(model, beam_width=1, weights=Weights(recent=10))
    fashion = replace(trending.activity, recent_counts=999 * np.eye(60)[41])
    assert rank(trending.as_of(fashion), history, 1)[0].tolist() == [[41]]


def test_co_occurrence_and_tastes_follow_their_formulas(scorer_of, random_model):
    model, off = random_model(), {"ids": 0, "dense": 0}
    counts = model.items.counts.numpy()

    def gain(**weights):
        scorers = (scorer_of(model, weights=Weights(**off, **its)) for its in (weights, {}))
        with_it, without = (score_all(s, s.query(Ragged.from_lists([[4, 8]])))[0] for s in scorers)
        return (with_it - without).numpy()

    pairs = np.zeros(60)
    pairs[[5, 28, 9, 56]] = 0.7 * 3, 0.7 * 2, 1, 3  # As `scorer_of` makes them.
    assert gain(together=1) == pytest.approx(np.log1p(20 * pairs / (counts + 1) ** 0.75), abs=1e-4)
    demand = np.arange(60) % 7 + (counts + 1) / (counts.max() + 2)
    centred = np.log1p(counts) - np.average(np.log1p(counts), weights=demand)
    taste = np.average(centred[[4, 8]], weights=[0.7, 1])
    assert gain(popular_taste=1) == pytest.approx(taste * centred, abs=1e-4)


def test_in_a_large_catalogue_a_new_item_borrows_from_items_with_close_ids(
    scorer_of, random_model, monkeypatch
):
    model = random_model()
    trained = model.items.counts > 0
    monkeypatch.setattr(new_items, "MAX_PAIRS", int(trained.sum() * (~trained).sum()) / 5.5)
    units = scorer_of(model).units
    for block in model.tree.order.split(10):
        lenders = units[block[trained[block]]]
        for unit in units[block[~trained[block]]]:
            shares = torch.linalg.lstsq(lenders.T, unit[:, None]).solution
            assert shares.sum() == pytest.approx(1, abs=1e-3)
            assert shares.min() > -1e-3


def test_a_saved_model_scores_the_same(scorer_of, random_model, tmp_path):
    model = random_model()
    model.save(tmp_path / "model")
    loaded = GenerativeModel.load(tmp_path / "model", model.device)
    assert np.array_equal(*(rank(scorer_of(m), HISTORIES, 60)[1] for m in (model, loaded)))


def test_a_large_catalogue_s_exact_lists_are_its_best_scores(scorer_of, random_model):
    scorer = scorer_of(random_model(1, items=1000), weights=WEIGHTS, exact_up_to=1000)
    histories = Ragged.from_lists(torch.randint(1000, (200, 3)).tolist())
    expected = score_all(scorer, scorer.query(histories)).topk(10).indices
    assert rank(scorer, histories, 10).items.tolist() == expected.tolist()
