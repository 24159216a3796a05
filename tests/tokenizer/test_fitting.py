import numpy as np
import pytest
import torch

from fairsid.audit.metrics import gini
from fairsid.errors import FairsidError
from fairsid.hardware import CPU
from fairsid.tokenizer.fitting import fit_tokenizer
from fairsid.tokenizer.methods import KINDS, TokenizeSettings, autoencoder, bsq
from fairsid.tokenizer.residual import quantize
from fairsid.tokenizer.tokenizer import Tokenizer
from fairsid.tokenizer.whitening import fit_whitening


@pytest.mark.parametrize("method", KINDS)
@pytest.mark.parametrize(("levels", "codewords"), [(1, 8), (4, 16)])
def test_every_tokenizer_keeps_the_contract(method, levels, codewords, tmp_path):
    cluster = torch.randint(8, (500,))
    raw = 3 * torch.randn(8, 6)[cluster] + 0.3 * torch.randn(500, 6)
    settings = TokenizeSettings(method=method, levels=levels, codewords=codewords, steps=60)
    tokenizer, counts = fit_tokenizer(raw[:400], settings, CPU), torch.ones(500)
    codes = tokenizer.code(raw, counts).codes
    assert codes.shape == (500, levels)
    assert 0 <= codes.min() <= codes.max() < codewords
    # Unseen items that share a first token are mostly alike.
    together = (codes[400:, None, 0] == codes[:400, 0]).float()
    assert (together * (cluster[400:, None] == cluster[:400])).sum() > 0.4 * together.sum()
    tokenizer.save(tmp_path / "tokenizer")
    loaded = Tokenizer.load(tmp_path / "tokenizer")
    assert torch.equal(loaded.code(raw[490:].flip(0), counts[490:]).codes, codes[490:].flip(0))


def test_rq_kmeans_leaves_each_codeword_at_the_mean_of_its_items():
    raw = 3 * torch.randn(4, 6)[torch.randint(4, (200,))] + 0.3 * torch.randn(200, 6)
    tokenizer = fit_tokenizer(raw, TokenizeSettings(method="rq_kmeans", codewords=4), CPU)
    codes, residuals = tokenizer.residuals(tokenizer.code(raw, torch.ones(200)).vectors)
    for level, codebook in enumerate(tokenizer.codebooks):
        means = [residuals[codes[:, level] == code, level].mean(0) for code in range(4)]
        assert torch.allclose(torch.stack(means), codebook, atol=0.02)


def test_each_level_takes_the_nearest_codeword_to_what_is_left():
    latents, codebooks = torch.randn(20, 4), torch.randn(3, 5, 4)
    for left, codes in zip(latents, quantize(latents, codebooks)[0], strict=True):
        for codebook, code in zip(codebooks, codes, strict=True):
            assert code == (codebook - left).norm(dim=1).argmin()
            left = left - codebook[code]


def test_the_transport_plan_is_sinkhorn_s():
    costs = torch.rand(40, 5)
    kernel = np.exp(-costs.double().numpy() / bsq.PLAN_ENTROPY)
    for _ in range(500):
        kernel /= kernel.sum(0)
        kernel /= kernel.sum(1, keepdims=True)
    assert bsq.transport_plan(costs).numpy() == pytest.approx(kernel, abs=2e-3)


def test_reanchoring_moves_unused_codewords_to_an_empty_and_a_crowded_region():
    residuals = torch.cat([0.01 * torch.randn(50, 2), torch.tensor([[9.0, 9.0]])])
    codebook = torch.tensor([[0.0, 0.0], [-3.0, -3.0], [-3.0, -3.1]])
    bsq.reanchor(codebook, residuals, usage=torch.tensor([51.0, 0, 0]))
    assert codebook[:2].tolist() == [[0, 0], [9, 9]]
    assert codebook[2].tolist() in residuals[:50].tolist()


def test_the_transport_loss_balances_a_lopsided_catalogue():
    centres = torch.randn(6, 16)[torch.tensor([10.0, 3, 1, 1, 1, 1]).multinomial(600, True)]
    vectors = centres + 0.2 * torch.randn(600, 16)

    def spread(weight):
        settings = TokenizeSettings(codewords=16, levels=2, steps=120, transport_weight=weight)
        coded = fit_tokenizer(vectors, settings, CPU).code(vectors, torch.ones(600))
        return np.mean([gini(np.bincount(level, minlength=16)) for level in coded.codes.T])

    assert spread(TokenizeSettings().transport_weight) < 0.8 * spread(0)


def test_a_collapsed_codebook_stops_the_run(monkeypatch):
    monkeypatch.setattr(autoencoder, "LEARNING_RATE", 30.0)
    with pytest.raises(FairsidError, match="collapsed"):
        fit_tokenizer(torch.randn(500, 8), TokenizeSettings(codewords=256, steps=3), CPU)


def test_whitening_decorrelates_and_ignores_items_with_no_vector():
    raw = torch.randn(2000, 3) @ torch.tensor([[2.0, 1, 0], [0, 2, 1], [0, 0, 2]]) + 5
    mean, whitening = fit_whitening(torch.cat([raw, torch.zeros(500, 3)]), 3)
    white = (raw - mean) @ whitening
    assert torch.allclose(white.T.corrcoef(), torch.eye(3), atol=1e-3)
    assert white.var(0).min() > 0.85 * white.var(0).max()
    assert white.mean().abs() < 1e-4
