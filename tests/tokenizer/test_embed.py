import logging

import pyarrow as pa
import pytest
import torch

from fairsid.errors import InputError
from fairsid.hardware import CPU
from fairsid.tokenizer.embed import embed_items
from fairsid.tokenizer.text import LATIN, EmbedSettings, embed_texts, text_vectors
from fairsid.tokenizer.vectors import same_space

SMALL = EmbedSettings(model=LATIN)


def test_texts_are_encoded_once_and_padding_changes_nothing(tmp_path, caplog):
    texts = ["a two-person tent", "espresso cups", "a camping shelter " + "for hikers " * 9]
    alone = embed_texts(texts[:1], SMALL, tmp_path / "other", CPU).values
    vectors = embed_texts(texts, SMALL, tmp_path, CPU).values
    assert vectors[0] @ alone[0] > 0.999
    assert vectors[0] @ vectors[2] > vectors[0] @ vectors[1] + 0.2
    with caplog.at_level(logging.INFO):
        again = embed_texts([texts[2], "dog bed", texts[0]], SMALL, tmp_path, CPU).values
    assert "Encoding 1 texts; 2 are cached" in caplog.text
    assert torch.equal(again[[0, 2]], vectors[[2, 0]])


def test_a_folder_with_no_encoder_names_the_setting(tmp_path):
    with pytest.raises(InputError, match=r"embed\.model"):
        embed_texts(["tent"], EmbedSettings(model=str(tmp_path)), tmp_path, CPU)


def test_with_no_catalogue_items_chosen_together_are_close(split, tmp_path):
    rows = [
        {
            "user_id": f"u{user}",
            "item_id": f"{'ab'[user % 2]}{(user + 3 * step) % 7}",
            "timestamp": 1.7e9 + 99 * step + user,
        }
        for user in range(80)
        for step in range(6)
    ]
    dataset = split(pa.Table.from_pylist(rows))
    vectors = embed_items(dataset, EmbedSettings(), tmp_path, CPU).values
    is_a = torch.tensor([item_id[0] == "a" for item_id in dataset.items["item_id"].to_pylist()])
    similarity, same = vectors @ vectors.T, is_a[:, None] == is_a
    assert similarity[same].mean() > 0.3
    assert similarity[~same].abs().max() < 1e-3


def test_given_vectors_are_matched_by_id_not_by_row(split, shop, items_with_vectors, tmp_path):
    dataset = split(shop["events"], items_with_vectors.sort_by("title"))
    vectors = embed_items(dataset, EmbedSettings(), tmp_path, CPU).values
    given = {row["item_id"]: row["vector"] for row in items_with_vectors.to_pylist()}
    assert vectors.tolist() == [given[item_id] for item_id in dataset.items["item_id"].to_pylist()]


def test_the_default_encoder_reads_the_catalogue_s_script_and_one_that_cannot_is_refused(tmp_path):
    # A coffee pot, running shoes, a yoga mat; then the first two in Thai.
    texts = pa.chunked_array([["咖啡壶", "跑步鞋", "瑜伽垫", "หม้อกาแฟ", "รองเท้าวิ่ง"]])
    vectors = text_vectors(texts, EmbedSettings(), tmp_path, CPU).values
    assert (vectors[3:] @ vectors[:3].T).argmax(1).tolist() == [0, 1]
    assert (vectors @ vectors.T).triu(1).max() < 0.99
    with pytest.raises(InputError, match="cannot read"):
        text_vectors(texts, SMALL, tmp_path, CPU)
    assert (
        EmbedSettings().for_texts(pa.chunked_array([["Crème brûlée", "5 µm filter bag"]])) == SMALL
    )


def test_new_weights_under_an_old_name_never_mix_with_cached_vectors(tmp_path):
    from transformers import AutoTokenizer, BertConfig, BertModel

    folder, sizes = (
        tmp_path / "encoder",
        {"hidden_size": 12, "intermediate_size": 8, "num_hidden_layers": 1},
    )
    AutoTokenizer.from_pretrained(LATIN).save_pretrained(folder)
    settings, found = EmbedSettings(model=str(folder)), []
    for texts in (["tent"], ["tent", "cups"]):
        BertModel(BertConfig(**sizes), add_pooling_layer=False).save_pretrained(folder)
        found.append(embed_texts(texts, settings, tmp_path, CPU))
    fresh = embed_texts(["tent", "cups"], settings, None, CPU)
    assert (fresh.space, torch.equal(fresh.values, found[1].values)) == (found[1].space, True)
    assert not same_space(found[0].space, fresh.space)
    assert same_space(settings.space, fresh.space)
    assert EmbedSettings.of_space(fresh.space) == settings
