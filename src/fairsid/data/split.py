"""Which events train, which validate and which test."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from fairsid.data.events import ALWAYS, NEVER, Part
from fairsid.data.id_hashes import tuning_users
from fairsid.ragged import Array
from fairsid.settings import Settings

MIN_FIRST_SHARE = 0.6  # Of the training events, before the earliest window.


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
    windows: int = Field(
        3,
        ge=0,
        le=50,
        description="Windows before validation, half as long, that the ranker learns from.",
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
    earlier: tuple[int, ...] = ()  # By time: when the windows before validation begin.

    def parts(self, user: Array, time: Array) -> Array:
        return self.label(user, time >= self.validation[user], time >= self.test[user])

    def label(self, user: Array, held_out: Array, tested: Array) -> Array:
        validation = np.where(self.tunes[user], Part.TUNE, Part.FIT)
        return np.select([tested, held_out], [Part.TEST, validation], Part.TRAIN).astype(np.int8)


def split_events(
    user: Array, time: Array, is_target: Array, user_hashes: Array, settings: SplitSettings
) -> tuple[Array, Array, Windows]:
    """Each event's basket and part. A basket is never cut.

    user, time, is_target: [events], sorted by user and then by time.
    user_hashes: [users] uniform uint64 values, so that a user stays on one side as the log grows.
    """
    users = len(user_hashes)
    first = np.diff(user, prepend=-1) > 0
    starts_basket = first | (np.diff(time, prepend=time[0]) != 0)
    tunes = tuning_users(user_hashes)

    if settings.method == "leave_last_out":
        # The literature's protocol: each event is a step of its own, ties in file order.
        counts = np.bincount(user[is_target], minlength=users)
        from_end = np.cumsum(counts)[user] - is_target.cumsum() + 1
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
            begins[user[held_out & is_target]] = opens[held_out & is_target]
        part = windows.label(user, from_end <= 2, from_end == 1)
        return np.arange(len(user)), part, windows

    if settings.method == "users":
        place = user_hashes / 2.0**64
        validation = np.where(place < 2 * settings.share, ALWAYS, NEVER)
        windows = Windows(validation, np.where(place < settings.share, ALWAYS, NEVER), tunes)
    else:
        counted = is_target & (time > time[first][np.cumsum(first) - 1])
        test = _window_start(time, counted, NEVER, settings)
        start = _window_start(time, counted, test, settings)
        earlier = _earlier_starts(time, counted, start, settings)
        windows = Windows(np.full(users, start), np.full(users, test), tunes, earlier)
    return np.cumsum(starts_basket) - 1, windows.parts(user, time), windows


def _earlier_starts(
    time: Array, is_target: Array, end: int, settings: SplitSettings
) -> tuple[int, ...]:
    """The first of these windows only says when the generator's training stops."""
    starts, least = [end], MIN_FIRST_SHARE * (time < end).sum()
    for _ in range(settings.windows + 1):
        start = _window_start(time, is_target, starts[0], settings, 0.5)
        if start == starts[0] or (time < start).sum() < least:
            break
        starts.insert(0, start)
    return tuple(starts[:-1])


def _window_start(
    time: Array, is_target: Array, end: int, settings: SplitSettings, scale: float = 1
) -> int:
    """The start of the shortest window before `end` with enough targets, within the share."""
    earlier = time < end
    moments, moment = np.unique(time[earlier], return_inverse=True)
    if not len(moments):
        return end
    events = np.bincount(moment)[::-1].cumsum()
    length = max(1, int(events.searchsorted(scale * settings.share * len(time), side="right")))
    if settings.targets:
        targets = np.bincount(moment, is_target[earlier])[::-1].cumsum()
        length = min(length, int(targets.searchsorted(scale * settings.targets)) + 1)
    return int(moments[-min(length, len(moments))])
