from itertools import product

import numpy as np
import pytest
import torch

from fairsid.hardware import CPU
from fairsid.model.generator import Generator
from fairsid.model.item_model import ItemModel
from fairsid.model.network import ModelSettings
from fairsid.ragged import Ragged
from fairsid.tokenizer.fitting import fit_tokenizer
from fairsid.tokenizer.methods import TokenizeSettings
from fairsid.tokenizer.partition import partition
from fairsid.tokenizer.rebalance import RebalanceSettings, rebalance


def objective(piece, means, sizes, popularity, pieces, balance):
    def spread(rows):
        centre = np.average(means[rows], axis=0, weights=sizes[rows])
        return (sizes[rows] * np.square(means[rows] - centre).sum(1)).sum()

    loads = np.bincount(piece, popularity)
    worst = np.var([popularity.sum()] + [0] * (pieces - 1))
    tightness = sum(spread(piece == m) for m in range(pieces)) / spread(piece >= 0)
    return tightness + balance * np.var(loads) / worst


@pytest.mark.parametrize("seed", range(12))
def test_the_solver_finds_the_best_partition(seed):
    random = np.random.default_rng(seed)
    pieces, balance = 2 + seed % 2, [0, 1, 5][seed % 3]
    problem = random.normal(size=(6, 3)), random.integers(1, 5, 6), random.integers(1, 50, 6)
    every = (np.array(p) for p in product(range(pieces), repeat=6) if len(set(p)) == pieces)
    best = min(objective(piece, *problem, pieces, balance) for piece in every)
    found = partition(*problem, pieces, balance, seed)
    assert objective(found, *problem, pieces, balance) == pytest.approx(best)


@pytest.fixture(scope="module")
def before_and_after():
    torch.manual_seed(0)
    raw, counts = torch.randn(300, 8), (1000 / torch.arange(4, 304)).long()
    counts[280:] = 0
    tokenizer = fit_tokenizer(raw[:280], TokenizeSettings(codewords=8, steps=20), CPU)
    items = tokenizer.code(raw, counts)
    return raw, items, *rebalance(tokenizer, items, RebalanceSettings(share=0.25), seed=0)


def test_only_the_most_popular_tokens_split_and_children_move_whole(before_and_after):
    _, old, _, new = before_and_after
    for level in range(3):
        before, after = old.codes[:, level], new.codes[:, level]
        assert torch.equal(new.origins[level][after], before)
        popularity = before.bincount(old.counts.float())
        assert set(before[before != after].tolist()) == set(popularity.topk(2).indices.tolist())
        assert after.bincount(old.counts.float()).max() < popularity.max()
    for level in range(2):
        children = old.codes[:, level : level + 2]
        placed = torch.cat([children, new.codes[:, level, None]], 1)
        assert len(placed.unique(dim=0)) == len(children.unique(dim=0))


def test_only_the_chosen_levels_split():
    raw = torch.randn(200, 8)
    tokenizer = fit_tokenizer(raw, TokenizeSettings(method="rq_kmeans", codewords=8), CPU)
    old = tokenizer.code(raw, torch.arange(1, 201))
    new = rebalance(tokenizer, old, RebalanceSettings(levels=[2]), seed=0)[1]
    assert (old.codes != new.codes).any(0).tolist() == [False, True, False]


def test_the_frozen_tokenizer_gives_an_untrained_item_the_same_id_later(before_and_after):
    raw, old, tokenizer, new = before_and_after
    assert torch.equal(tokenizer.code(raw[280:], old.counts[280:]).codes, new.codes[280:])


def test_a_split_keeps_the_total_probability_of_a_token_s_items(before_and_after):
    _, old, _, new = before_and_after
    model = ItemModel(old, ModelSettings(width=16, generated_levels=2)).eval()

    def totals(model):
        generator = Generator(model)
        states, members = (
            generator.prefixes(Ragged.from_lists([[1, 2, 3]])),
            np.arange(len(generator.trained)),
        )
        log_probs = generator.leaf_log_probs(states, 0 * members, members)
        queries = states.dense_queries()
        log_probs += generator.sibling_log_probs(queries, 0 * members, members)
        return old.codes[generator.trained, 0].bincount(torch.from_numpy(log_probs).exp())

    assert torch.allclose(totals(model.for_items(new)), totals(model), atol=1e-5)
