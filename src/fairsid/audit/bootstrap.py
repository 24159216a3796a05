"""Is one recommender better than another, or were these users luck?"""

import numpy as np

from fairsid.audit.results import Comparison
from fairsid.ragged import Array

RESAMPLES = 1000


def compare(rival: str, ours: Array, theirs: Array, users: Array) -> Comparison:
    """ours, theirs: [requests] NDCG on the same requests. A user's requests are drawn together."""
    _, user = np.unique(users, return_inverse=True)
    gains, requests = np.bincount(user, ours - theirs), np.bincount(user)
    random = np.random.default_rng(0)
    draws = (random.integers(len(gains), size=len(gains)) for _ in range(RESAMPLES))
    means = [gains[drawn].sum() / requests[drawn].sum() for drawn in draws]
    low, high = np.quantile(means, [0.025, 0.975])
    return Comparison(
        rival=rival,
        requests=len(users),
        rival_ndcg=theirs.mean(),
        difference=(ours - theirs).mean(),
        low=low,
        high=high,
    )
