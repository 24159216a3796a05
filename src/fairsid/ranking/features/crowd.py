"""Features from what other users have chosen."""

import numpy as np

from fairsid.data.counts.activity import HALF_LIVES
from fairsid.ranking.features.pairs import (
    Columns,
    Pairs,
    log_one_plus,
    log_time,
    of_items,
    signed_log_time,
)
from fairsid.ranking.state import State

NEAR_SCALE, NEAR_DAMPING = 20, 0.75  # Best sellers go with anything.
ERA_REACHES = {"close": 1, "wide": 5}


@of_items
def demand(state: State) -> Columns:
    """As shares of all demand, which keep their meaning as the log grows."""
    totals, counts = state.activity.columns, state.activity.counts
    shares = {
        name: np.log(totals[name] / (totals[name].sum() + 1e-9) + 1e-5)
        for name in (*HALF_LIVES, "targets")
    }
    return shares | {
        "events": np.log1p(counts),
        "unsold": counts == 0,
        "recent_events": np.log1p(totals["recent"]),
        "rising": shares["burst"] - shares["recent"],
        "trend": shares["recent"] - shares["steady"],
        "season": shares["steady"] - shares["lasting"],
        "repeats": np.log((counts + 3) / (totals["users"] + 3)),
        "returners": totals["returners"] / (totals["users"] + 3),
    }


def freshness(pairs: Pairs) -> Columns:
    """The item's life, beside the request and beside the user's last visit."""
    activity, profiles = pairs.state.activity, pairs.profiles
    if not pairs.state.vocabulary.has_times:
        return {}
    age, idle = activity.columns["age"][pairs.items], activity.columns["idle"][pairs.items]
    waited, visit = np.array([profiles.snapshot_age, profiles.last_visit], "f").take(pairs.rows, 1)
    ages = log_time(np.array([age, idle, age + waited]))
    after_visit = signed_log_time(-np.array([age, idle]) - visit)
    names = "age", "idle", "age_now", "launch_after_visit", "sale_after_visit"
    columns = dict(zip(names, (*ages, *after_visit), strict=True))
    # With a clock, today's demand says more than that at a visit.
    if not np.isnan(profiles.now).any():
        return columns
    starts = (activity.eras - (activity.newest_time or 0)) / 1000
    era = starts.searchsorted(profiles.last_visit, side="right") + 0 * profiles.last_visit
    distances = np.abs(np.arange(len(starts) + 1, dtype="f") - era.astype("f")[:, None])
    timeline = activity.timeline[pairs.items].astype("f")
    for name, reach in ERA_REACHES.items():
        kernel = np.exp(-distances / reach)
        kernel /= kernel.sum(1, keepdims=True)
        then = np.einsum("pe,pe->p", timeline, kernel[pairs.rows])
        columns[f"demand_at_visit_{name}"] = np.where(np.isnan(waited), np.log(then + 0.02), np.nan)
    return columns


def cooccurrence(pairs: Pairs) -> Columns:
    sums = pairs.look_up(*pairs.profiles.neighbours, 0)
    damping = (pairs.state.activity.counts[pairs.items] + np.float32(1)) ** -NEAR_DAMPING
    near, items = NEAR_SCALE * damping * sums.pop("near"), sums.pop("shared_items")
    table = np.array([*sums.values(), near, items], "f")
    table[:-2] *= 500
    return dict(zip((*sums, "near", "shared_items"), log_one_plus(table), strict=True))


def segment(pairs: Pairs) -> Columns:
    """Demand among users with the same attribute, over that among all."""
    columns, lasting = {}, demand(pairs)["lasting"] if pairs.profiles.favourites else 0
    names = pairs.state.vocabulary.user_attributes
    for name, (keys, shares), segments in zip(
        names, pairs.profiles.favourites, pairs.profiles.segments.T, strict=False
    ):
        share, known = pairs.look_up(keys, shares, 0)["share"], (segments >= 0)[pairs.rows]
        columns[f"{name}.share"] = np.where(known, log_one_plus(1000 * share), np.nan)
        columns[f"{name}.lift"] = np.log(np.where(share > 0, share, np.nan)) - lasting
    return columns
