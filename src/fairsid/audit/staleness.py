"""How accuracy falls as the snapshot grows old, which says how often to refresh."""

import numpy as np

from fairsid.audit.bootstrap import interval
from fairsid.audit.metrics import K, ndcg
from fairsid.audit.results import AtAge
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part
from fairsid.ragged import Array
from fairsid.ranking.replay import Trace, replay
from fairsid.ranking.scorer import Scorer

MAX_OVERDUE, MIN_REQUESTS = 3000, 50
AGES = np.array([0, 1, 3, 6, 12, 24, 48, 96, *(24 * np.array([7, 14, 30, 60, 120, 365]))])  # Hours.


def has_clock(dataset: Dataset) -> bool:
    return bool(dataset.facts.window_starts and dataset.facts.has_times)


def by_age(scorer: Scorer, dataset: Dataset, audited: Trace, lists: Array) -> list[AtAge]:
    """The audited requests with their lists, and later ones that the same snapshots answer."""
    if not has_clock(dataset):
        return []
    overdue = Trace.spread(dataset, dataset.requests(Part.TEST), MAX_OVERDUE, overdue=True)
    answers = (audited, lists), (overdue, replay(scorer, dataset, overdue, K).items)
    columns = (
        (trace.ages(dataset), trace.requests.user, ndcg(listed, trace.requests.targets))
        for trace, listed in answers
    )
    hours, users, gains = map(np.concatenate, zip(*columns, strict=True))
    found, start = [], 0.0
    for end in [*AGES[(AGES > 0) & (hours.max(initial=0) > AGES)], hours.max(initial=0)]:
        rows, older = (start < hours) & (hours <= end), (hours > end).sum()
        # A thin span joins its neighbour.
        if rows.sum() >= MIN_REQUESTS and not 0 < older < MIN_REQUESTS:
            low, high = interval(gains[rows], users[rows])
            figures = {"requests": rows.sum(), "ndcg": gains[rows].mean(), "low": low, "high": high}
            found.append(AtAge(from_hours=start, to_hours=end, **figures))
            start = end
    return found
