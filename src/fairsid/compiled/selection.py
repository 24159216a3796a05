"""The highest of many numbers."""

import numpy as np

from fairsid.compiled import kernel
from fairsid.ragged import Array


@kernel
def ordinals(scores: Array) -> Array:
    """Integers in the order of these 32-bit floats."""
    bits, found = scores.view(np.int32), np.empty(len(scores), np.int32)
    for index in range(len(bits)):
        found[index] = bits[index] ^ ((bits[index] >> 31) & (2**31 - 1))
    return found


@kernel
def at_least(values: Array, least: int) -> int:
    count, bound = np.int32(0), np.int32(least)
    for index in range(len(values)):
        count = np.int32(count + (values[index] >= bound))
    return int(count)


@kernel
def highest(values: Array, count: int) -> Array:
    """Where the highest of these 32-bit integers are, unordered. Of equals the first wins.

    The bound is found by halving, since counting is vectorised and a heap is not.
    """
    if len(values) <= count:
        return np.arange(len(values))
    least = most = values[0]
    for index in range(len(values)):
        least, most = min(least, values[index]), max(most, values[index])
    low, high, ties = least + 0, most + 0, -1  # In 64 bits, so that their sum fits.
    while low < high and ties < 0:
        middle = (low + high + 1) >> 1
        found = at_least(values, middle)
        low, high = (middle, high) if found >= count else (low, middle - 1)
        ties = count if found == count else -1
    if ties < 0:
        ties = count - (at_least(values, low + 1) if low < most else 0)
    places, size = np.empty(count, np.int64), 0
    for index in range(len(values)):
        if values[index] >= low and (ties or values[index] > low):
            ties -= values[index] == low
            places[size] = index
            size += 1
    return places


@kernel
def highest_of_each(scores: Array, count: int) -> Array:
    """[rows, at most count] columns of these 32-bit floats, unordered."""
    places = np.empty((len(scores), min(count, scores.shape[1])), np.int64)
    for row in range(len(scores)):
        for index, place in enumerate(highest(ordinals(scores[row]), count)):
            places[row, index] = place
    return places
