"""The highest of many numbers."""

import numpy as np

from fairsid.compiled import kernel
from fairsid.ragged import Array

BLOCK = 32  # Values that are passed over together.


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
    """Where the highest of these 32-bit integers are, in place order. Of equals the first wins."""
    groups = BLOCK * (count // 8 + 1)
    if len(values) < 4 * groups:
        return _highest(values, count)
    # The highest peaks of interleaved groups give a bound that few values reach.
    peaks = values[:groups].copy()
    for start in range(groups, len(values) - groups + 1, groups):
        part = values[start : start + groups]
        for index in range(groups):
            peaks[index] = max(peaks[index], part[index])
    low = _bound(peaks, count)[0]
    places, size = np.empty(at_least(values, low) + 1, np.int64), 0
    for start in range(0, len(values), BLOCK):
        part = values[start : start + BLOCK]
        for index in range(len(part) if at_least(part, low) else 0):
            places[size] = start + index
            size += part[index] >= low
    return places[_highest(values[places[:size]], count)]


@kernel
def _bound(values: Array, count: int) -> tuple[int, int]:
    """What so many of the highest reach, and how many of those may be just that.

    It is found by halving, since counting is vectorised and a heap is not.
    """
    least = most = values[0]
    for index in range(len(values)):
        least, most = min(least, values[index]), max(most, values[index])
    low, high = least + 0, most + 0  # In 64 bits, so that their sum fits.
    while low < high:
        middle = (low + high + 1) >> 1
        found = at_least(values, middle)
        if found == count:
            return middle, count
        low, high = (middle, high) if found > count else (low, middle - 1)
    return low, count - (at_least(values, low + 1) if low < most else 0)


@kernel
def _highest(values: Array, count: int) -> Array:
    if len(values) <= count:
        return np.arange(len(values))
    (low, ties), places, size = _bound(values, count), np.empty(count + 1, np.int64), 0
    for index in range(len(values)):  # With no branch to guess wrong.
        is_tie = (values[index] == low) & (ties > 0)
        places[size] = index
        size, ties = size + ((values[index] > low) | is_tie), ties - is_tie
    return places[:count]


@kernel
def highest_of_each(scores: Array, count: int) -> Array:
    """[rows, at most count] columns of these 32-bit floats, unordered."""
    places = np.empty((len(scores), min(count, scores.shape[1])), np.int64)
    for row in range(len(scores)):
        for index, place in enumerate(highest(ordinals(scores[row]), count)):
            places[row, index] = place
    return places
