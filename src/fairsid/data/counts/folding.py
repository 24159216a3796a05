"""Bring a log's activity up to date with its newest events, without the log.

Demand is as a whole count would give it. Neighbours are close to that: a pair that had dropped
out of an item's strongest starts again from nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairsid.data.counts.activity import HALF_LIVES, Activity, Neighbours
from fairsid.data.counts.weights import (
    BACKWARD,
    MAX_NEIGHBOURS,
    NEAR_REACH,
    NEXT_REACH,
    damping,
    decayed,
)
from fairsid.ragged import Array, Ragged

SHARED_REACH = 30  # A new event is paired with so many of its user's earlier ones.
Entries = tuple[Array, Array, Array]  # Owners, their neighbours, and weights.


@dataclass(frozen=True)
class Trails:
    """All the events of the users who have new ones, by user and then by time."""

    user: Array
    item: Array
    time: Array
    is_new: Array
    is_target: Array


def fold(activity: Activity, trails: Trails, now: int) -> Activity:
    """now: the log's new end. Any later event counts as made then."""
    new, size, old = np.flatnonzero(trails.is_new), len(activity.counts), activity.columns
    item, before = trails.item[new], int(activity.counts.sum())
    total, end = before + len(new), activity.newest_time or 0
    # An earlier event's age follows from its era, since eras hold equally many.
    moments = np.append(activity.eras, end)
    age = len(new) + np.interp(trails.time, moments, np.linspace(before, 0, len(moments) + 1)[1:])
    age[new] = len(new) - np.sort(trails.time[new]).searchsorted(trails.time[new], side="right")
    weights, fading = decayed(age, total), decayed(np.array(len(new)), total)

    def added(values: Array | None = None) -> Array:
        return np.bincount(item, None if values is None else values[new], size)

    columns = {name: old[name] * fading[name] + added(weights[name]) for name in HALF_LIVES}
    steady = weights["steady"] * trails.is_target
    columns["targets"] = old["targets"] * fading["steady"] + added(steady)
    # Which events leave the last tenth is not known, so each item loses its share.
    staying = max(0, total / 10 - len(new)) / max(before / 10, 1)
    columns["last_tenth"] = old["last_tenth"] * staying + added(age < total / 10)
    earlier = _earlier_choices(trails.user * size + trails.item, trails.is_new)
    columns["users"] = old["users"] + added(earlier == 0)
    columns["returners"] = old["returners"] + added(earlier == 1)
    passed, ago = (now - end) / 1000, (now - trails.time[new]).clip(0) / 1000
    columns["age"], columns["idle"] = old["age"] + passed, old["idle"] + passed
    np.fmax.at(columns["age"], item, ago)
    np.fmin.at(columns["idle"], item, ago)
    columns = old | {name: column.astype("f") for name, column in columns.items()}
    columns["events"] = (activity.counts + added()).astype("i")

    timeline = activity.timeline.copy()
    timeline[:, -1] = (timeline[:, -1] + added()).clip(max=255)
    return replace(
        activity,
        columns=columns,
        neighbours=_neighbours(activity, columns, trails, weights, fading),
        timeline=timeline,
        newest_time=activity.newest_time if now == end else now,
    )


def _earlier_choices(keys: Array, is_new: Array) -> Array:
    """[events] how often each one's user had chosen its item before."""
    order, earlier = np.lexsort((is_new, keys)), np.empty(len(keys), np.int64)
    earlier[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return earlier


def _neighbours(
    activity: Activity,
    columns: dict[str, Array],
    trails: Trails,
    weights: dict[str, Array],
    fading: dict[str, Array],
) -> dict[str, Neighbours]:
    new, user = np.flatnonzero(trails.is_new), trails.user
    starts = user.searchsorted(user[new])
    reached = Ragged(user, np.maximum(starts, new - SHARED_REACH), new)
    first, second = reached.indices(), new.repeat(reached.lengths)
    sizes = (user.searchsorted(user[new] + 1) - starts).repeat(reached.lengths)
    differ = trails.item[first] != trails.item[second]
    first, second, sizes = first[differ], second[differ], sizes[differ]
    gaps, lasting = second - first, weights["lasting"]

    def both_ways(reach: int, forward: Array, backward: Array) -> Entries:
        kept = gaps <= reach
        a, b = trails.item[first[kept]], trails.item[second[kept]]
        return np.append(a, b), np.append(b, a), np.append(forward[kept], backward[kept])

    def damped(name: str, other: str, fade: Array, entries: Entries) -> Neighbours:
        """Each weight is a sum, damped by the demand for its two items."""
        left, right = damping(columns["lasting"]), damping(columns[other])
        was_left, was_right = (damping(activity.columns[side]) for side in ("lasting", other))
        table, (owners, items, sums) = activity.neighbours[name], entries
        scales = (fade * left / was_left).repeat(table.lengths) * (right / was_right)[table.items]
        table = replace(table, weights=table.weights * scales)
        return _merged(table, (owners, items, sums * left[owners] * right[items]))

    onward = lasting[second] / gaps
    tables = {
        "near": _merged(activity.neighbours["near"], both_ways(NEAR_REACH, 1 / gaps, 1 / gaps)),
        "next": damped(
            "next", "lasting", fading["lasting"], both_ways(NEXT_REACH, onward, BACKWARD * onward)
        ),
    }
    for name, other in {"shared": "lasting", "lately": "recent"}.items():
        forward, backward = (
            np.sqrt(lasting[a] * weights[other][b]) * damping(sizes)
            for a, b in ((first, second), (second, first))
        )
        fade = np.sqrt(fading["lasting"] * fading[other])
        tables[name] = damped(name, other, fade, both_ways(SHARED_REACH, forward, backward))
    return tables


def _merged(table: Neighbours, entries: Entries) -> Neighbours:
    """With these added. Only the owners that they name are sorted again."""
    size, touched = len(table.lengths), np.unique(entries[0])
    lengths, items, weights = table.of(touched)
    keys = np.append(touched.repeat(lengths), entries[0]).astype(np.int64) * size
    keys, labels = np.unique(keys + np.append(items, entries[1]), return_inverse=True)
    sums = np.bincount(labels, np.append(weights, entries[2])).astype("f")
    owners, items = np.divmod(keys, size)
    # Positive floats sort as their bits do.
    order = np.argsort((owners << 32) - sums.view("i"), stable=True)
    kept = order[np.arange(len(order)) - owners.searchsorted(owners) < MAX_NEIGHBOURS]

    is_touched, lengths = np.zeros(size, bool), table.lengths.copy()
    is_touched[touched] = True
    lengths[touched] = np.bincount(owners[kept], minlength=size)[touched]
    fresh, unchanged = is_touched.repeat(lengths), ~is_touched.repeat(table.lengths)
    merged = Neighbours(np.empty(len(fresh), np.int32), np.empty(len(fresh), "f"), lengths)
    merged.items[fresh], merged.items[~fresh] = items[kept], table.items[unchanged]
    merged.weights[fresh], merged.weights[~fresh] = sums[kept], table.weights[unchanged]
    return merged
