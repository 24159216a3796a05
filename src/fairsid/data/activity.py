"""What users have been doing lately. It is counted, not learnt, so it needs no training."""

from dataclasses import dataclass

import numpy as np

from fairsid.data.cooccurrence import Neighbours, Pairs
from fairsid.data.events import NEVER, Events, Part
from fairsid.ragged import Array


@dataclass(frozen=True)
class Activity:
    counts: Array  # [items] events so far.
    recent_counts: Array  # [items]
    neighbours: Neighbours
    unknown: Array | None = None  # [items] in no catalogue file and no event, so not recommendable.


class ActivityLog:
    """The activity of a log as it stood at any time after training."""

    def __init__(self, events: Events, listed: Array) -> None:
        self.events, self.listed = events, listed
        self.first_times = events.first_times(len(listed))
        pairs, rows = Pairs.of(events)
        held_out = events.part[rows] != Part.TRAIN
        # Kept apart, so that only the few held-out pairs are summed again for each time.
        self.settled = pairs[~held_out].strongest(len(listed))
        self.fresh, self.fresh_times = pairs[held_out], events.time[rows[held_out]]

    def before(self, time: int = NEVER) -> Activity:
        fresh = self.fresh[np.flatnonzero(self.fresh_times < time)]
        return Activity(
            np.bincount(self.events.item[self.events.time < time], minlength=len(self.listed)),
            self.events.recent_counts(len(self.listed), time),
            self.settled + fresh.strongest(len(self.listed)),
            (self.first_times >= time) & ~self.listed,
        )
