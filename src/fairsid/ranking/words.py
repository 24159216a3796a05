"""The words of the titles. They match a brand or a model exactly, which a vector does not."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairsid.ragged import Array, Ragged

WORDS = 12


def title_words(titles: pa.ChunkedArray) -> Array:
    """[items, WORDS] numbers from 1 for each title's first words, then 0."""
    spaced = pc.replace_substring_regex(
        pc.utf8_lower(titles.combine_chunks()), r"[^\pL\pN\pM]+", " "
    )
    lists = pc.list_slice(
        pc.utf8_split_whitespace(pc.utf8_trim_whitespace(spaced.fill_null(""))), 0, WORDS
    )
    words, table = lists.flatten(), np.zeros((len(titles), WORDS), np.int32)
    numbers = (words.dictionary_encode().indices.to_numpy() + 1) * (
        pc.binary_length(words).to_numpy() > 0
    )
    table[Ragged.from_lengths(numbers, pc.list_value_length(lists).to_numpy()).places()] = numbers
    return table


def word_weights(words: Array, counted: Array) -> Array:
    """[items, WORDS] inverse document frequencies among the counted items, as unit vectors."""
    titles = np.bincount(words[counted].ravel(), minlength=words.max() + 1)
    weights = (np.log((counted.sum() + 1) / (titles + 1)).clip(min=0)[words] * (words > 0)).astype(
        "f"
    )
    return weights / np.linalg.norm(weights, axis=1, keepdims=True).clip(min=1e-6)
