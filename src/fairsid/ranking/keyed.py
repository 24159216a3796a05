"""Values for pairs of a request and an item. Their cost does not grow with the catalogue."""

from typing import NamedTuple

import numpy as np

from fairsid.ragged import Array

# A key is the request's row in its batch, above this many bits for the item.
ITEM_BITS = 30
PLACE_BITS, MAX_ROWS = 24, 2**8


def keys_of(rows: Array, items: Array) -> Array:
    return (rows << ITEM_BITS) + items


def pairs_of(keys: Array) -> tuple[Array, Array]:
    return keys >> ITEM_BITS, keys & (2**ITEM_BITS - 1)


class Groups(NamedTuple):
    """Entries, by key."""

    keys: Array  # Distinct and sorted.
    order: Array  # [entries] key by key, and within a key as they came.
    starts: Array  # [keys] in that order.

    @classmethod
    def of(cls, keys: Array) -> "Groups":
        # One sort of plain numbers, which is several times faster than an argsort.
        packed = np.sort((keys << PLACE_BITS) + np.arange(len(keys)))
        keys = packed >> PLACE_BITS
        starts = _starts(keys)
        return cls(keys[starts], packed & (2**PLACE_BITS - 1), starts)

    @property
    def firsts(self) -> Array:
        return self.order[self.starts]

    @property
    def lasts(self) -> Array:
        return self.order[np.append(self.starts, len(self.order))[1:] - 1]

    def labels(self) -> Array:
        """[entries] the index of each one's key."""
        labels, opens = np.empty_like(self.order), np.zeros_like(self.order)
        opens[self.starts[1:]] = 1
        labels[self.order] = opens.cumsum()
        return labels


def distinct(keys: Array) -> Array:
    keys = np.sort(keys)
    return keys[_starts(keys)]


def find(keys: Array, wanted: Array) -> Array:
    """The index of each wanted key among the sorted keys, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    places = keys[:-1].searchsorted(wanted)
    return np.where(keys[places] == wanted, places, -1)


def look_up(table: Array, places: Array, default: float) -> Array:
    """table: [columns, keys]. places: from `find`."""
    padded = np.empty((len(table), table.shape[1] + 1), "f")
    padded[:, :-1], padded[:, -1] = table, default
    return padded.take(places, 1)


def best_of_each_row(rows: Array, scores: Array, count: int) -> tuple[Array, Array]:
    """Indices of each row's highest scores, in order, and their ranks. Of equals the first wins."""
    bits = scores.astype("f").view("i").astype(np.int64)
    descending = np.where(bits < 0, bits + 2**32, 2**31 - 1 - bits)
    upper = (rows << 32) + descending
    packed = np.sort((upper.view("u8") << PLACE_BITS) + np.arange(len(rows), dtype="u8"))
    order = packed.view(np.int64) & (2**PLACE_BITS - 1)
    sizes = np.bincount(rows)
    ranks = np.arange(len(rows)) - (sizes.cumsum() - sizes).repeat(sizes)
    kept = ranks < count
    return order[kept], ranks[kept]


def _starts(keys: Array) -> Array:
    opens = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=opens[1:])
    return opens.nonzero()[0]
