"""The contract that every backbone keeps."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from fairsid.errors import InputError
from fairsid.model.backbone import ByteDropout
from fairsid.model.language_model import LanguageModel
from fairsid.model.network import GenerativeModel


# Llama keeps packed sequences apart. Bloom takes no positions, so its sequences are padded.
@pytest.fixture(params=[None, "llama", "gpt2", "bloom"])
def model(request, random_model, language_model):
    return random_model(backbone=request.param and language_model(request.param))


def test_packed_sequences_give_what_separate_ones_do(model):
    sequences = [torch.randn(length, 16) for length in (3, 5, 1, 4, 5, 2, 5, 4)]
    positions = [torch.arange(len(sequence)) for sequence in sequences]
    separate = torch.cat(list(map(model.backbone, sequences, positions)))
    packed = torch.cat(sequences), torch.cat(positions)
    assert torch.allclose(model.backbone(*packed), separate, atol=1e-4)
    wanted = torch.tensor([2, 8, 28])
    assert torch.allclose(model.backbone(*packed, wanted), separate[wanted], atol=1e-4)


def test_a_position_sees_the_order_of_the_past_and_nothing_of_the_future(model):
    backbone, inputs, positions = model.backbone, torch.randn(5, 16), torch.arange(5)
    states = backbone(inputs, positions)
    assert torch.allclose(backbone(inputs[:3], positions[:3]), states[:3], atol=1e-4)
    assert not torch.allclose(backbone(inputs[[3, 1, 2, 0, 4]], positions)[4], states[4], atol=1e-5)


def test_a_saved_model_needs_nothing_else_to_load(model, tmp_path):
    if model.settings.backbone:
        model.settings = model.settings.model_copy(update={"backbone": str(tmp_path / "gone")})
    model.save(tmp_path / "model")
    loaded = GenerativeModel.load(tmp_path / "model", model.device)
    given = torch.randn(8, 16), torch.arange(8) % 5
    assert torch.equal(loaded.backbone(*given), model.backbone(*given))


def test_recomputing_activations_changes_no_gradient(model):
    backbone, inputs = model.backbone.train(), torch.randn(8, 16, requires_grad=True)

    def gradient():
        torch.manual_seed(0)
        return torch.autograd.grad(backbone(inputs, torch.arange(8) % 5)[:, 0].sum(), inputs)

    plain = gradient()
    backbone.recompute_activations()
    torch.testing.assert_close(gradient(), plain)


def test_only_models_that_keep_sequences_apart_are_packed(language_model):
    packs = [LanguageModel.pretrained(language_model(f), 8, 5).packs for f in ("llama", "bloom")]
    assert packs == [True, False]


def test_a_model_s_own_code_is_never_run(language_model, tmp_path):
    folder = Path(shutil.copytree(language_model(), tmp_path / "model"))
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (folder / "repeat.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match=r"model\.backbone"):
        LanguageModel.pretrained(str(folder), 8, 5)
    assert not (tmp_path / "ran").exists()


def test_dropout_drops_its_share_of_every_byte_lane_and_keeps_the_mean():
    dropped = ByteDropout(0.4)(torch.ones(20_000, 8))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.4] * 8, abs=0.015)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
