"""Which items the same users choose close together."""

import numpy as np
from scipy import sparse

from fairsid.data.events import Events

REACH = 3


def cooccurrence(events: Events, items: int) -> sparse.csr_array:
    """[items, items] symmetric weights: 1/d for each pair d <= REACH events apart."""
    weights = sparse.csr_array((items, items), dtype=np.float32)
    for distance in range(1, REACH + 1):
        first, second = events.item[:-distance], events.item[distance:]
        paired = (events.user[:-distance] == events.user[distance:]) & (first != second)
        values = np.full(paired.sum(), 1 / distance, np.float32)
        weights += sparse.csr_array((values, (first[paired], second[paired])), (items, items))
    return weights + weights.T
