"""Answer held-out requests with what was known when each was made."""

from collections.abc import Iterable, Iterator

from fairsid.data.dataset import Dataset
from fairsid.data.events import Requests
from fairsid.ranking.lists import Ranked, Scored, empty_lists, fill, score
from fairsid.ranking.policy import Policy
from fairsid.ranking.restrictions import ItemMask, Restrictions
from fairsid.ranking.scorer import Scorer


class Replay:
    """Requests are scored once, and can then be listed under several corrections."""

    def __init__(self, scorer: Scorer, dataset: Dataset, requests: Requests, k: int) -> None:
        """scorer: built for the dataset's catalogue. k: the longest list that will be asked for."""
        self.scorer, self.requests = scorer, requests
        self._periods = [
            (then, list(batches)) for then, batches in _periods(scorer, dataset, requests, k)
        ]

    def lists(self, k: int, policy: Policy | None = None) -> Ranked:
        ranked = empty_lists(self.scorer, len(self.requests), k)
        for then, batches in self._periods:
            scorer = then.under(policy or then.policy)
            for scored in batches:
                fill(ranked, scorer, scored)
        return ranked


def replay(scorer: Scorer, dataset: Dataset, requests: Requests, k: int) -> Ranked:
    """`Replay.lists`, holding one batch's candidates at a time."""
    ranked = empty_lists(scorer, len(requests), k)
    for then, batches in _periods(scorer, dataset, requests, k):
        for scored in batches:
            fill(ranked, then, scored)
    return ranked


def _periods(
    scorer: Scorer, dataset: Dataset, requests: Requests, k: int
) -> Iterator[tuple[Scorer, Iterable[Scored]]]:
    for rows, activity in dataset.periods(requests.time):
        then, queries = scorer.as_of(activity), dataset.queries(requests[rows])
        assert activity.unknown is not None
        mask = ItemMask(~activity.unknown) if activity.unknown.any() else None
        restrictions = Restrictions.of_seen(queries.histories, then.policy.exclude_seen, mask)
        batches = score(then, queries, k, restrictions)
        yield then, (scored._replace(requests=rows[scored.requests]) for scored in batches)
