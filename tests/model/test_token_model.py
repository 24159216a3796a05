"""The papers' model, against running its language model afresh on each whole sequence."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity

from fairsid.errors import InputError
from fairsid.model import generator as generator_module
from fairsid.model.beam import beam_search
from fairsid.model.frequency import Correction
from fairsid.model.generator import Generator
from fairsid.model.network import GenerativeModel
from fairsid.model.token_model import TokenModel
from fairsid.ragged import Ragged
from fairsid.training.generator.adapters import add_adapters, merge_adapters
from fairsid.training.generator.batches import Batch
from fairsid.training.generator.token_objective import TokenObjective
from fairsid.training.generator.two_stages import TrainedPart

HISTORIES = [[1], [5, 5, 9], [2, 3, 4, 5, 6, 7, 8]]
SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in ("llama", "gpt2", "falcon")]


def trained_part(random_model, backbone=None):
    whole = random_model(items=30, backbone=backbone, kind=TokenModel)
    part = TrainedPart(whole.items)
    return whole.for_items(part.items, part.chosen)


@torch.no_grad()
def by_hand(model, history, item):
    codes, table = model.items.codes, model.token_embeddings
    tokens = [table[n, codes[its, n]] for its in [*history[-5:], item] for n in range(3)]
    states = model.backbone(torch.stack(tokens), torch.arange(len(tokens)))[-4:-1]
    total, rivals = 0, codes
    for depth, token in enumerate(codes[item]):
        logits = cosine_similarity(table[depth], states[depth]) / 0.07
        total += logits[token] - logits[rivals[:, depth].unique()].logsumexp(0)
        rivals = rivals[rivals[:, depth] == token]
    return total


@pytest.mark.parametrize("family", [None, *SLOW])
def test_the_beam_and_scoring_give_each_id_s_probability(
    random_model, language_model, family, monkeypatch, tmp_path
):
    model = trained_part(random_model, family and language_model(family))
    count = len(model.items)
    expected = np.array(
        [[by_hand(model, its, n).item() for n in range(count)] for its in HISTORIES]
    )
    model.save(tmp_path / "model")
    generator = Generator(GenerativeModel.load(tmp_path / "model", model.device))
    start = generator.prefixes(Ragged.from_lists(HISTORIES))
    assert np.exp(expected + generator.log_shares).sum(1) == pytest.approx([1] * 3, abs=1e-4)
    for attended in (generator_module.MAX_ATTENDED, 1):  # All requests at once, and one by one.
        monkeypatch.setattr(generator_module, "MAX_ATTENDED", attended)
        rows, members, log_probs = beam_search(generator, start, 64)
        assert len(rows) == expected.size
        assert log_probs == pytest.approx(expected[rows, members], abs=2e-3)
        barred = expected >= np.sort(expected)[:, 3:4]
        rows, members, _ = beam_search(generator, start, 3, barred=barred.nonzero())
        assert sorted(zip(rows, members, strict=True)) == [*map(tuple, np.argwhere(~barred))]
        rows, members = (torch.rand(3, count) < 0.4).numpy().nonzero()
        found = generator.leaf_log_probs(start, rows, members)
        assert found == pytest.approx(expected[rows, members], abs=2e-3)


def test_the_loss_is_each_next_id_s_cross_entropy(random_model):
    model = trained_part(random_model)
    columns = [1, 2, 3, 7, 4, 4], [0, 1, 2, 0, 0, 1], [2, 3, 5, 8, 4, 0]
    pairs = ([1], 2), ([1, 2], 3), ([1, 2, 3], 5), ([7], 8), ([4], 4), ([4, 4], 0)
    batch, objective = Batch(*map(torch.tensor, columns)), TokenObjective(model, Correction())
    loss = sum(objective(batch, shard)[0].item() for shard in batch.shards(2))
    assert loss == pytest.approx(-sum(by_hand(model, *pair).item() for pair in pairs) / 6, abs=1e-3)


@pytest.mark.slow
def test_falcon_s_own_linear_layers_take_adapters(random_model, language_model):
    model = random_model(backbone=language_model("falcon"))
    add_adapters(model, 2, 4)
    assert any("query_key_value.lora_A" in name for name, _ in model.named_parameters())
    assert not any("lora" in name for name in merge_adapters(model).state_dict())


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bloom", "mamba"])
def test_a_model_whose_beams_cannot_share_a_history_is_refused(
    random_model, language_model, family
):
    with pytest.raises(InputError, match=f'"{family}" cannot let its beams share'):
        random_model(backbone=language_model(family), kind=TokenModel)


@pytest.mark.slow
def test_a_model_with_per_layer_inputs_is_refused(random_model, tmp_path):
    from transformers import AutoConfig, AutoModelForCausalLM

    shape = {"hidden_size": 16, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 8}
    shape |= {"vocab_size": 8, "vocab_size_per_layer_input": 8, "hidden_size_per_layer_input": 4}
    shape |= {"num_hidden_layers": 2, "intermediate_size": 24, "num_kv_shared_layers": 0}
    config = AutoConfig.for_model("gemma4_text", **shape)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="cannot read vectors in place of its own words"):
        random_model(backbone=str(tmp_path))
