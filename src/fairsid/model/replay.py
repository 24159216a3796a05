"""Answer held-out requests with what was known when each was made."""

import numpy as np

from fairsid.data.dataset import Dataset
from fairsid.data.events import Requests
from fairsid.model.ranking import rank
from fairsid.model.scorer import Scorer
from fairsid.ragged import Array


def replay(scorer: Scorer, dataset: Dataset, requests: Requests, k: int) -> tuple[Array, Array]:
    """Items and scores [requests, k], from a scorer built for the dataset's catalogue."""
    items = np.empty((len(requests), k), np.int64)
    scores = np.empty((len(requests), k), np.float32)
    for rows, activity in dataset.periods(requests.time):
        items[rows], scores[rows] = rank(scorer.as_of(activity), requests.histories[rows], k)
    return items, scores
