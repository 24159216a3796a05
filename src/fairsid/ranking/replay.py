"""Answer held-out requests with what was known when each was made."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fairsid.data.dataset import Dataset
from fairsid.data.events import DAY, NEVER, Part, Requests
from fairsid.ragged import Array
from fairsid.ranking.keyed import best_of_each_row
from fairsid.ranking.lists import Ranked, Scored, empty_lists, fill, score
from fairsid.ranking.policy import Policy
from fairsid.ranking.restrictions import ItemMask, Restrictions
from fairsid.ranking.scorer import Scorer

# Much depends on the moment of a refresh, so a held-out window is cut at this many.
SNAPSHOTS, MAX_COUNTED = 8, 16_000_000  # Fewer where they would count more events in all.
MAX_AUDITED = 16_000


@dataclass(frozen=True)
class Trace:
    """Requests, each with the time of the snapshot that answers it."""

    requests: Requests
    snapshots: Array

    def __len__(self) -> int:
        return len(self.requests)

    def __getitem__(self, rows: Array) -> "Trace":
        return Trace(self.requests[rows], self.snapshots[rows])

    @classmethod
    def of(cls, dataset: Dataset, requests: Requests) -> Self:
        """By the newest of the dataset's own refreshes."""
        newest = dataset.refreshes[1:].searchsorted(requests.time, side="right")
        return cls(requests, dataset.refreshes[newest])

    @classmethod
    def spread(
        cls,
        dataset: Dataset,
        requests: Requests,
        limit: int | None = None,
        overdue: bool = False,
    ) -> Self:
        """From snapshots all through the requests' window. Each answers one visit of each user.

        Each serves for half the window, so that all ages are as common. overdue: for the rest.
        With no limit it is an audit's, which takes every request where there is no window.
        """
        if not (dataset.facts.window_starts and len(requests)):
            return cls.of(dataset, requests.sample(limit or len(requests)))
        starts, events = dataset.facts.window_starts, dataset.events
        testing = requests.time[0] >= starts[-1]
        held_out = np.isin(events.part, Part.TEST if testing else (Part.TUNE, Part.FIT))
        times = np.sort(events.time[held_out])
        count = int(np.clip(MAX_COUNTED // len(events), 2, SNAPSHOTS)) // 2 * 2
        moments = times[np.arange(count) * len(times) // count]
        ends = np.append(moments[count // 2 :], NEVER)
        random, rows = np.random.default_rng(0), []
        for start, end in dict(zip(moments, ends, strict=False)).items():
            late = requests.time >= max(end, start + 1)
            span = random.permutation(np.flatnonzero((start <= requests.time) & (late == overdue)))
            span = span[np.unique(requests.user[span], return_index=True)[1]]
            rows.append((span, np.full(len(span), start)))
        chosen, snapshots = map(np.concatenate, zip(*rows, strict=True))
        kept = np.sort(random.permutation(len(chosen))[: limit or MAX_AUDITED])
        return cls(requests[chosen[kept]], snapshots[kept])

    def sample(self, limit: int) -> "Trace":
        return self[np.linspace(0, len(self) - 1, min(limit, len(self))).astype(np.int64)]

    def without_history(self) -> "Trace":
        return Trace(self.requests.without_history(), self.snapshots)

    def ages(self, dataset: Dataset) -> Array:
        """[requests] hours since the snapshot's newest event."""
        times = np.sort(dataset.events.time)
        return (self.requests.time - times[times.searchsorted(self.snapshots) - 1]) * 24 / DAY

    def periods(self) -> Iterator[tuple[Array, int]]:
        for snapshot in np.unique(self.snapshots):
            yield np.flatnonzero(self.snapshots == snapshot), snapshot


class Replay:
    """Requests are scored once, and can then be listed under several policies."""

    def __init__(
        self, scorer: Scorer, dataset: Dataset, trace: Trace, k: int, shortlist: int = 0
    ) -> None:
        """scorer: built for the dataset's catalogue. k: the longest list that will be asked for.

        shortlist: keep only so many candidates of a request, and half as many of each band.
        """
        self.scorer, self.requests = scorer, trace.requests
        self.periods: list[tuple[Array, Scorer, list[Scored]]] = []
        for rows, then, batches in scored_periods(scorer, dataset, trace, k):
            kept = [_best(then, its, shortlist) if shortlist else its for its in batches]
            # The neighbours are most of a snapshot, and ordering does not read them.
            self.periods.append(
                (rows, then.as_of(replace(then.state.activity, neighbours={})), kept)
            )

    def lists(self, k: int, policy: Policy | None = None) -> Ranked:
        ranked = empty_lists(self.scorer, len(self.requests), k)
        for _, then, batches in self.periods:
            scorer = then.under(policy or then.policy)
            for scored in batches:
                fill(ranked, scorer, scored)
        return ranked


def replay(scorer: Scorer, dataset: Dataset, requests: Requests | Trace, k: int) -> Ranked:
    """`Replay.lists`, holding one batch's candidates at a time."""
    trace = requests if isinstance(requests, Trace) else Trace.of(dataset, requests)
    ranked = empty_lists(scorer, len(trace), k)
    for _, then, batches in scored_periods(scorer, dataset, trace, k):
        for scored in batches:
            fill(ranked, then, scored)
    return ranked


def scored_periods(
    scorer: Scorer, dataset: Dataset, trace: Trace, k: int
) -> Iterator[tuple[Array, Scorer, Iterable[Scored]]]:
    """For each snapshot: its rows of the trace, the scorer on it, and their candidates."""
    for rows, snapshot in trace.periods():
        activity = dataset.activity_before(snapshot)
        then, queries = scorer.as_of(activity), dataset.queries(trace.requests[rows])
        assert activity.unknown is not None
        mask = ItemMask(~activity.unknown) if activity.unknown.any() else None
        restrictions = Restrictions.of_seen(queries.histories, then.policy.exclude_seen, mask)
        batches = score(then, queries, k, restrictions)
        yield rows, then, (its._replace(requests=rows[its.requests]) for its in batches)


def _best(scorer: Scorer, scored: Scored, count: int) -> Scored:
    rows, items, logits = scored.rows, scored.items, scored.logits
    logit, bands = logits[:, int(scorer.policy.reorder)], scorer.state.activity.bands[items]
    kept = np.zeros(len(rows), bool)
    kept[best_of_each_row(rows, logit, count)[0]] = True
    for band in np.unique(bands):
        among = np.flatnonzero(bands == band)
        kept[among[best_of_each_row(rows[among], logit[among], count // 2)[0]]] = True
    return scored._replace(rows=rows[kept], items=items[kept], logits=logits[kept])
