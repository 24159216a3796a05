"""The activity of a log as it stood at any time after training."""

from functools import cache

import numpy as np

from fairsid.data.activity import Activity
from fairsid.data.cooccurrence import Pairs
from fairsid.data.events import NEVER, Events, Part
from fairsid.ragged import Array


class ActivityLog:
    def __init__(self, events: Events, listed: Array) -> None:
        self.events, self.listed = events, listed
        self.first_times = events.first_times(len(listed))
        pairs, rows = Pairs.of(events)
        held_out = events.part[rows] != Part.TRAIN
        # Kept apart, so that only the few held-out pairs are summed again for each time.
        self.settled = pairs[~held_out].strongest(len(listed))
        self.fresh, self.fresh_times = pairs[held_out], events.time[rows[held_out]]
        self.before = cache(self._before)  # Tuning asks for the same moments many times.

    def _before(self, time: int = NEVER) -> Activity:
        fresh, items = self.fresh[np.flatnonzero(self.fresh_times < time)], len(self.listed)
        return Activity(
            np.bincount(self.events.item[self.events.time < time], minlength=items).astype("i"),
            self.events.recent_counts(items, time).astype("f"),
            (self.settled, fresh.strongest(items)),
            (self.first_times >= time) & ~self.listed,
        )
