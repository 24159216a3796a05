"""Answer held-out requests with what was known when each was made."""

from fairsid.data.dataset import Dataset
from fairsid.data.events import Requests
from fairsid.model.ranking import Ranked, rank
from fairsid.model.scorer import Scorer


def replay(scorer: Scorer, dataset: Dataset, requests: Requests, k: int) -> Ranked:
    """scorer: built for the dataset's catalogue."""
    ranked = Ranked.empty(scorer, len(requests), k)
    for rows, activity in dataset.periods(requests.time):
        ranked.fill(rows, rank(scorer.as_of(activity), requests.histories[rows], k))
    return ranked
