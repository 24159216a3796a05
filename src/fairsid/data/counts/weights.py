"""What an event and a pair of events weigh, in a whole count and in an update of one."""

import numpy as np

from fairsid.data.counts.activity import HALF_LIVES
from fairsid.ragged import Array

NEAR_REACH, NEXT_REACH = 3, 8
BACKWARD = 0.3  # What a pair counts in the other order.
PRIOR = 2  # Events added to each item's, so that one chance meeting makes no neighbour.
MAX_NEIGHBOURS = 64


def decayed(age: Array, total: int) -> dict[str, Array]:
    """By half-life, the weight of events that so many of a log's `total` have followed."""
    return {
        name: np.exp2(-age / max(least, share * total)).astype("f")
        for name, (share, least) in HALF_LIVES.items()
    }


def damping(counts: Array) -> Array:
    return ((counts + PRIOR) ** -0.5).astype("f")
