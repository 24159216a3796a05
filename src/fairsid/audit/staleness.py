"""How accuracy falls as the snapshot grows old, which says how often to refresh."""

import numpy as np

from fairsid.audit.bootstrap import interval
from fairsid.audit.metrics import K, ndcg
from fairsid.audit.results import AtAge
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part
from fairsid.ranking.replay import Trace, replay
from fairsid.ranking.scorer import Scorer

MAX_REQUESTS, MIN_REQUESTS = 8000, 50
AGES = np.array([0, 1, 3, 6, 12, 24, 48, 96, *(24 * np.array([7, 14, 30, 60, 120, 365]))])  # Hours.


def has_clock(dataset: Dataset) -> bool:
    return bool(dataset.facts.window_starts and dataset.facts.has_times)


def by_age(scorer: Scorer, dataset: Dataset) -> list[AtAge]:
    """Snapshots from all through the test window answer its later requests."""
    if not has_clock(dataset):
        return []
    trace = Trace.spread(dataset, dataset.requests(Part.TEST), MAX_REQUESTS, to_the_end=True)
    requests, hours = trace.requests, trace.ages(dataset)
    gains = ndcg(replay(scorer, dataset, trace, K).items, requests.targets)
    found, start = [], 0.0
    for end in [*AGES[(AGES > 0) & (hours.max(initial=0) > AGES)], hours.max(initial=0)]:
        rows, older = (start < hours) & (hours <= end), (hours > end).sum()
        # A thin span joins its neighbour.
        if rows.sum() >= MIN_REQUESTS and not 0 < older < MIN_REQUESTS:
            low, high = interval(gains[rows], requests.user[rows])
            figures = {"requests": rows.sum(), "ndcg": gains[rows].mean(), "low": low, "high": high}
            found.append(AtAge(from_hours=start, to_hours=end, **figures))
            start = end
    return found
