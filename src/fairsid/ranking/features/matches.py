"""What a candidate's words and categories share with the history's, through a small hash table."""

import numpy as np

from fairsid.compiled import kernel
from fairsid.compiled.memory import prefetch
from fairsid.ragged import Array
from fairsid.ranking.keyed import place_of

WORD_REACH = 50  # The last events whose titles count.
EMPTY = -1


@kernel
def _new_table(entries: int) -> Array:
    """Mostly empty, so that a search seldom takes a second step."""
    size = 64
    while size < 8 * entries:
        size *= 2
    return np.full(size, EMPTY, np.int32)


@kernel
def _slot(table: Array, value: int) -> int:
    """Where the value is, or else would go."""
    slot = (value * 2654435761 >> 12) & (len(table) - 1)
    while (table[slot] != value) & (table[slot] != EMPTY):
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def shared_words(
    words: Array,
    weights: Array,
    history: Array,
    ends: Array,
    fast: Array,
    slow: Array,
    rows: Array,
    items: Array,
) -> Array:
    """[3, pairs] cosines with the titles' mean under each decay, and both for the first word."""
    found, width = np.empty((3, len(items)), np.float32), words.shape[1]
    for row, end in enumerate(ends):
        start = max(ends[row - 1] if row else 0, end - WORD_REACH)
        table = _new_table((end - start) * width)
        sums, all_fast, all_slow = np.zeros((len(table), 2), np.float32), 0.0, 0.0
        for event in range(start, end):
            all_fast, all_slow = all_fast + fast[event], all_slow + slow[event]
        for event in range(start, end):
            for at in range(width):
                word, weight = words[history[event], at], weights[history[event], at]
                slot = _slot(table, word)
                table[slot] = word
                sums[slot, 0] += fast[event] / all_fast * weight
                sums[slot, 1] += slow[event] / all_slow * weight
        for pair in range(place_of(rows, row), place_of(rows, row + 1)):
            prefetch(words, items[min(pair + 4, len(items) - 1)])
            prefetch(weights, items[min(pair + 4, len(items) - 1)])
            to_fast = to_slow = np.float32(0)
            for at in range(width):
                slot, weight = _slot(table, words[items[pair], at]), weights[items[pair], at]
                to_fast, to_slow = (
                    to_fast + sums[slot, 0] * weight,
                    to_slow + sums[slot, 1] * weight,
                )
                if not at:
                    found[2, pair] = to_fast + to_slow
            found[0, pair], found[1, pair] = to_fast, to_slow
    return found


@kernel
def shared_value(
    values: Array,
    history: Array,
    ends: Array,
    slow: Array,
    fast: Array,
    baskets_back: Array,
    rows: Array,
    items: Array,
) -> Array:
    """[4, pairs] of the events with the item's value: their number, two sums, and how recent."""
    found = np.empty((4, len(items)), np.float32)
    for row, end in enumerate(ends):
        start = ends[row - 1] if row else 0
        table = _new_table(end - start)
        sums = np.zeros((len(table), 4), np.float32)
        for event in range(start, end):
            value = values[history[event]]
            if value >= 0:
                slot = _slot(table, value)
                table[slot] = value
                sums[slot, 0] += 1
                sums[slot, 1] += slow[event]
                sums[slot, 2] += fast[event]
                sums[slot, 3] = 1 / np.sqrt(1 + baskets_back[event])
        for pair in range(place_of(rows, row), place_of(rows, row + 1)):
            slot = _slot(table, values[items[pair]])
            for column in range(4):
                found[column, pair] = sums[slot, column]
    return found
