"""Products of the candidates' vectors with the request's, each vector read once."""

import numpy as np

from fairsid.compiled import kernel
from fairsid.compiled.memory import prefetch
from fairsid.ragged import Array

LAST_ITEMS = 5
LIKENESSES = ("latest", "lasting", "last", "nearest")


@kernel
def dots(table: Array, queries: Array, rows: Array, items: Array) -> Array:
    """[pairs]."""
    found = np.empty(len(items), np.float32)
    for pair in range(len(items)):
        query, vector, total = queries[rows[pair]], table[items[pair]], np.float32(0)
        for at in range(len(vector)):
            total += query[at] * vector[at]
        found[pair] = total
    return found


@kernel
def likenesses(
    table: Array,
    latest: Array,
    lasting: Array,
    history: Array,
    ends: Array,
    rows: Array,
    items: Array,
) -> Array:
    """[LIKENESSES, pairs], NaN with no history. latest, lasting: [requests, width] queries."""
    found = np.empty((len(LIKENESSES), len(items)), np.float32)
    for pair in range(len(items)):
        prefetch(table, items[min(pair + 3, len(items) - 1)])
        row = rows[pair]
        start, end = ends[row - 1] if row else 0, ends[row]
        if start == end:
            found[:, pair] = np.nan
            continue
        # A short history repeats its oldest item.
        vector, a, b = table[items[pair]], latest[row], lasting[row]
        c, d = table[history[end - 1]], table[history[max(end - 2, start)]]
        e, f = table[history[max(end - 3, start)]], table[history[max(end - 4, start)]]
        g = table[history[max(end - LAST_ITEMS, start)]]
        to_a = to_b = to_c = to_d = to_e = to_f = to_g = np.float32(0)
        for at in range(len(vector)):
            x = vector[at]
            to_a, to_b, to_c, to_d = (
                to_a + x * a[at],
                to_b + x * b[at],
                to_c + x * c[at],
                to_d + x * d[at],
            )
            to_e, to_f, to_g = to_e + x * e[at], to_f + x * f[at], to_g + x * g[at]
        found[0, pair], found[1, pair], found[2, pair] = to_a, to_b, to_c
        found[3, pair] = max(to_c, to_d, to_e, to_f, to_g)
    return found
