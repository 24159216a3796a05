import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity, normalize

from fairsid.model import new_items
from fairsid.model.beam import beam_search, open_nodes
from fairsid.model.frequency import Correction
from fairsid.model.generator import Generator
from fairsid.model.item_model import ItemModel
from fairsid.model.network import GenerativeModel, ModelSettings
from fairsid.ragged import Ragged
from fairsid.training.generator.losses import sibling_loss, token_loss
from fairsid.training.generator.two_stages import TrainedPart

HISTORIES = Ragged.from_lists([[1], [5, 5, 9], list(range(20, 32))])
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]


def log_probs(generator, start):
    """Of each trained item's tokens, and of the item given them."""
    members = np.arange(len(generator.trained))
    queries, pairs = start.dense_queries(), (0 * members, members)
    return generator.leaf_log_probs(start, *pairs), generator.sibling_log_probs(queries, *pairs)


def states_of(generator, histories):
    return torch.from_numpy(generator.prefixes(histories).contexts[:, 0])


def beam(generator, width, admitted):
    is_open = open_nodes(generator, admitted)
    rows, members, _ = beam_search(generator, generator.prefixes(HISTORIES), width, is_open)
    return rows, generator.trained[members]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("width", "layers", "heads"), [(16, 1, 2), (39, 3, 3), (128, 2, 2)])
@torch.no_grad()
def test_a_frozen_model_reads_histories_as_its_layers_do(
    random_model, width, layers, heads, device
):
    settings = ModelSettings(width=width, layers=layers, heads=heads, history=9)
    model = ItemModel(random_model(device=device).items, settings).eval()
    for parameter in model.parameters():
        parameter += 0.2 * torch.randn_like(parameter)
    histories = [[1], [5, 5, 9], [], list(range(20, 32)), [7, 8, 9, 10]]
    found = states_of(Generator(model, fills_cold_items=False), Ragged.from_lists(histories))
    assert not found[2].any()
    for state, history in zip(found, histories, strict=True):
        if len(items := torch.tensor(history[-9:], device=device)):
            inputs = model.item_table(items, model.items.counts[items, None] > 0)
            expected = model.backbone(inputs, torch.arange(len(items)))[-1]
            torch.testing.assert_close(state, expected.cpu(), atol=3e-4, rtol=0)


@pytest.mark.parametrize("levels", [1, 2, 3])
@torch.no_grad()
def test_an_id_s_probability_matches_walking_it_by_hand_and_the_loss(random_model, levels):
    whole = random_model(levels)
    part, generator = TrainedPart(whole.items), Generator(whole)
    model, [state] = whole.for_items(part.items, part.chosen), states_of(generator, HISTORIES[:1])
    head, codes = model.head, model.items.codes[:, :levels]
    units, expected = normalize(model.item_table(torch.arange(len(codes)))), torch.zeros(len(codes))
    for item, code in enumerate(codes):
        context, rivals = state, torch.arange(len(codes))
        for depth, token in enumerate(code):
            query = context + head.steps[depth](context)
            logits = cosine_similarity(head.outputs[depth], query) / 0.07
            expected[item] += logits[token] - logits[codes[rivals, depth].unique()].logsumexp(0)
            rivals = rivals[codes[rivals, depth] == token]
            if depth + 1 < levels:
                context = context + head.prefixes[depth, token]
        logits = units @ normalize(model.dense(state), dim=0) / 0.07
        expected[item] += logits[item] - logits[rivals].logsumexp(0)
    found = sum(log_probs(generator, generator.prefixes(HISTORIES[:1])))
    assert found == pytest.approx(expected.numpy(), abs=1e-4)
    assert expected.exp().sum() == pytest.approx(1, abs=1e-4)
    states, targets = state.expand(len(codes), -1), torch.arange(len(codes))
    order, leaves = model.tree.order, model.tree.levels[-1].node_of
    within = sibling_loss(model.dense_queries(states), units[order], targets, leaves[order])
    contexts = [
        states + sum(head.prefixes[d, codes[:, d]] for d in range(n)) for n in range(levels)
    ]
    loss = (
        token_loss(model, list(map(head.queries, contexts, range(levels))), targets, model.offsets)
        + within
    )
    assert loss == pytest.approx(-expected.mean().item(), abs=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("levels", "tokens"), [(1, 4), (2, 4), (3, 4), (3, 16)])
@pytest.mark.parametrize("every", [1, 3])
def test_the_beam_holds_the_likeliest_prefixes_that_have_an_admitted_item(
    random_model, levels, tokens, every, device
):
    generator = Generator(random_model(levels, items=200, tokens=tokens, device=device))
    admitted, leaves = np.arange(200) % every == 0, generator.levels[-1].node_of
    rows, items = beam(generator, 3, admitted)
    for row in range(len(HISTORIES)):
        chances = log_probs(generator, generator.prefixes(HISTORIES[row : row + 1]))[0]
        chances[~admitted[generator.trained]] = -np.inf
        best = list(dict.fromkeys(leaves[(-chances).argsort()].tolist()))[:3]
        found = set(leaves[generator.member[items[rows == row]]].tolist())
        # Above the last level only three prefixes are kept, so a later one may be missed.
        assert len(found) == 3
        assert all(admitted[generator.trained[leaves == leaf]].any() for leaf in found)
        assert found == set(best) or levels > 1
    rows, items = beam(generator, 600, admitted)
    assert set(generator.trained[admitted[generator.trained]].tolist()) <= set(
        items[rows == 2].tolist()
    )


@pytest.mark.parametrize("frequencies", ["item", "prefix", "token"])
@pytest.mark.parametrize(
    ("schedule", "taus"), [("rising", (0.5, 1)), ("falling", (1, 0.5)), ("flat", (0.75, 0.75))]
)
def test_the_frequency_correction_follows_its_formula(random_model, frequencies, schedule, taus):
    model = random_model(2)
    codes, counts = model.items.codes.numpy(), model.items.counts
    correction = Correction(frequencies=frequencies, schedule=schedule, strength=2)
    same = codes[:, None] == codes
    second = same[..., 1] & (same[..., 0] | (frequencies == "token"))
    by_token = taus @ np.log1p([same[..., 0] @ counts.numpy(), second @ counts.numpy()])
    expected = np.log1p(counts.numpy()) if frequencies == "item" else by_token
    found = correction.of_paths(model) + correction.of_items(counts, counts)
    assert found.numpy() == pytest.approx(2 * expected, abs=1e-4)


@torch.no_grad()
def test_a_new_item_stands_for_a_mean_of_the_trained_items_most_like_it(random_model):
    model = random_model()
    units, vectors = normalize(model.item_table(torch.arange(60))), model.items.vectors
    trained = model.items.counts.nonzero()[:, 0]
    for new in (model.items.counts == 0).nonzero()[:, 0]:
        likeness, nearest = (vectors[trained] @ vectors[new]).topk(20)
        units[new] = (likeness / 0.15).softmax(0) @ units[trained[nearest]]
    assert torch.allclose(Generator(model).units, units, atol=1e-5)


def test_in_a_large_catalogue_it_borrows_from_items_with_close_ids(random_model, monkeypatch):
    model = random_model()
    monkeypatch.setattr(new_items, "MAX_SEARCHED", 8)
    units, prefixes = Generator(model).units, model.items.prefix_order()
    trained = model.items.counts.nonzero()[:, 0]
    for new in (model.items.counts == 0).nonzero()[:, 0]:
        order = trained[prefixes[trained].argsort(stable=True)]
        place = int((prefixes[order] <= prefixes[new]).sum())
        warm = units[order[max(0, place - 8) : place + 8]]
        shares = torch.linalg.lstsq(warm.T.double(), units[new, :, None].double()).solution
        assert shares.sum() == pytest.approx(1, abs=1e-2)
        assert shares.min() > -1e-2


def test_a_saved_model_reads_histories_the_same_and_an_empty_one_as_nothing(random_model, tmp_path):
    model = random_model()
    model.save(tmp_path / "model")
    loaded = Generator(GenerativeModel.load(tmp_path / "model", model.device))
    states = states_of(loaded, Ragged.from_lists([[], [1], [], [5, 5, 9]]))
    assert torch.allclose(states[[1, 3]], states_of(Generator(model), HISTORIES[:2]), atol=1e-6)
    assert not states[[0, 2]].any()
