import numpy as np
import pytest
import torch

from fairsid.audit.metrics import gini
from fairsid.errors import FairsidError
from fairsid.hardware import CPU
from fairsid.tokenizer import bsq
from fairsid.tokenizer.bsq import TokenizeSettings, fit_tokenizer
from fairsid.tokenizer.tokenizer import quantize
from fairsid.tokenizer.whitening import fit_whitening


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
    monkeypatch.setattr(bsq, "LEARNING_RATE", 30.0)
    with pytest.raises(FairsidError, match="collapsed"):
        fit_tokenizer(torch.randn(500, 8), TokenizeSettings(codewords=256, steps=3), CPU)


def test_whitening_decorrelates_and_ignores_items_with_no_vector():
    raw = torch.randn(2000, 3) @ torch.tensor([[2.0, 1, 0], [0, 2, 1], [0, 0, 2]]) + 5
    mean, whitening = fit_whitening(torch.cat([raw, torch.zeros(500, 3)]), 3)
    white = (raw - mean) @ whitening
    assert torch.allclose(white.T.corrcoef(), torch.eye(3), atol=1e-3)
    assert white.var(0).min() > 0.85 * white.var(0).max()
    assert white.mean().abs() < 1e-4
