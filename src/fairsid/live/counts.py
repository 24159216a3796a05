"""A snapshot's demand and co-occurrence, with the events that were posted since."""

import numpy as np

from fairsid.data.counts.activity import Activity
from fairsid.data.counts.folding import Trails, fold
from fairsid.data.histories import NO_TIME
from fairsid.data.posted import Posted
from fairsid.live.store import PER_MILLISECOND
from fairsid.live.tail import Tail, after
from fairsid.ragged import Array
from fairsid.ranking.profiles import STALE
from fairsid.recommend.recommender import Recommender

# Whole steps are counted once, and the rest again each time. So the result depends on the
# events alone, not on when a worker looked, and no update takes long.
STEP = 1000
MIN_HORIZON = 3600


class LiveCounts:
    def __init__(self, recommender: Recommender, tail: Tail) -> None:
        self.users, self.tail, self.erasures = recommender.users, tail, len(tail.store.erased)
        snapshot, objective = self.users.snapshot, recommender.bundle.facts.data.objective
        self._counted, self._position = snapshot.activity, snapshot.posted_until
        self.until = self._position  # The last event that has been counted.
        self._targets = [n for n, name in enumerate(snapshot.event_types) if name in objective]
        self._longest_pause = (
            1000 * STALE * max(MIN_HORIZON, recommender.scorer.ranker.shape.horizon)
        )

    def holds_for(self, recommender: Recommender) -> bool:
        return recommender.users is self.users and self.erasures == len(self.tail.store.erased)

    def activity(self) -> Activity:
        events = after(self.tail.events, self._position)
        self.until = events[-1].position if events else self._position
        for start in range(0, len(events) - STEP + 1, STEP):
            self._counted = self._with(step := events[start : start + STEP])
            self._position = step[-1].position
        return self._with(events[len(events) // STEP * STEP :])

    def _with(self, events: list[Posted]) -> Activity:
        if not events:
            return self._counted
        user_ids = list(dict.fromkeys(event.user_id for event in events))
        histories, positions = self.users.with_posted(user_ids, events[-1].position)
        if not (is_new := positions >= events[0].position).any():
            return self._counted
        end, arrivals = self._counted.newest_time or 0, positions // PER_MILLISECOND
        times = np.where(histories.times == NO_TIME, end + arrivals, histories.times)
        is_target = np.isin(histories.types, self._targets) | (not self._targets)
        trails = Trails(histories.pairs()[0], histories.values, times, is_new, is_target)
        now = self._clock(end, np.minimum(times, arrivals)[is_new])
        return fold(self._counted, trails, now if self.users.snapshot.has_times else end)

    def _clock(self, end: int, times: Array) -> int:
        """It stops at a long pause, or one event after an old export would age every item."""
        moments = np.append(end, np.sort(times[times > end]))
        return int(moments[np.argmax(np.diff(moments, append=np.inf) > self._longest_pause)])
