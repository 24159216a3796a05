"""Which events train, which validate and which test."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from fairsid.data.events import ALWAYS, NEVER, Events, Part
from fairsid.ragged import Array
from fairsid.settings import Settings


class SplitSettings(Settings):
    method: Literal["time", "leave_last_out", "users"] = Field(
        "time", description="Hold out the newest events, each user's last two, or whole users."
    )
    share: float = Field(
        0.1,
        gt=0,
        le=0.3,
        description="Most that validation, and test, may take of the events (time) or the users.",
    )
    targets: int | None = Field(
        20_000,
        ge=1,
        description="A time window ends once it holds this many targets. null: take the share.",
    )
    max_users: int | None = Field(
        None,
        ge=2,
        description="Most returning users that are scored in each held-out part. null: 50,000, or "
        "fewer in a large catalogue.",
    )


@dataclass(frozen=True)
class Windows:
    """For each user, the times at which validation and test begin."""

    validation: Array
    test: Array
    tunes: Array  # Whether the user's validation events are Part.TUNE.

    def parts(self, user: Array, time: Array) -> Array:
        return self.label(user, time >= self.validation[user], time >= self.test[user])

    def label(self, user: Array, held_out: Array, tested: Array) -> Array:
        validation = np.where(self.tunes[user], Part.TUNE, Part.FIT)
        return np.select([tested, held_out], [Part.TEST, validation], Part.TRAIN).astype(np.int8)


def split_events(
    user: Array, item: Array, time: Array, user_hashes: Array, settings: SplitSettings
) -> tuple[Events, Windows]:
    """Assign each event its part. A basket is never cut.

    user, item, time: [events], sorted by user and then by time.
    user_hashes: [users] uniform uint64 values, so that a user stays on one side as the log grows.
    """
    users = len(user_hashes)
    first = np.diff(user, prepend=-1) > 0
    starts_basket = first | (np.diff(time, prepend=time[0]) != 0)
    tunes = user_hashes % 2 == 0

    if settings.method == "leave_last_out":
        # The literature's protocol: each event is a step of its own, ties in file order.
        counts = np.bincount(user, minlength=users)
        from_end = np.cumsum(counts)[user] - np.arange(len(user))
        from_end[counts[user] < 3] = 3
        windows = Windows(np.full(users, NEVER), np.full(users, NEVER), tunes)
        # An impression goes with the last event that it may have led to.
        moments = np.flatnonzero(starts_basket)
        opens = np.where(first[moments], ALWAYS, time[moments - 1] + 1)
        opens = opens.repeat(np.diff(moments, append=len(user)))
        for begins, held_out in (
            (windows.validation, from_end == 2),
            (windows.test, from_end == 1),
        ):
            begins[user[held_out]] = opens[held_out]
        part = windows.label(user, from_end <= 2, from_end == 1)
        return Events(user, item, time, np.arange(len(user)), part), windows

    if settings.method == "users":
        place = user_hashes / 2.0**64
        validation = np.where(place < 2 * settings.share, ALWAYS, NEVER)
        windows = Windows(validation, np.where(place < settings.share, ALWAYS, NEVER), tunes)
    else:
        is_target = time > time[first][np.cumsum(first) - 1]
        test = _window_start(time, is_target, NEVER, settings)
        start = _window_start(time, is_target, test, settings)
        windows = Windows(np.full(users, start), np.full(users, test), tunes)
    basket = np.cumsum(starts_basket) - 1
    return Events(user, item, time, basket, windows.parts(user, time)), windows


def _window_start(time: Array, is_target: Array, end: int, settings: SplitSettings) -> int:
    """The start of the shortest window before `end` with enough targets, within the share."""
    earlier = time < end
    moments, moment = np.unique(time[earlier], return_inverse=True)
    if not len(moments):
        return end
    events = np.bincount(moment)[::-1].cumsum()
    length = max(1, int(events.searchsorted(settings.share * len(time), side="right")))
    if settings.targets:
        targets = np.bincount(moment, is_target[earlier])[::-1].cumsum()
        length = min(length, int(targets.searchsorted(settings.targets)) + 1)
    return int(moments[-min(length, len(moments))])
