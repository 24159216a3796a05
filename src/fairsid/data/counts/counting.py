"""Count a log's activity. Training, the audit and a snapshot all get theirs here."""

import numpy as np
from scipy import sparse

from fairsid.data.counts import strongest
from fairsid.data.counts.activity import Activity, Neighbours
from fairsid.data.counts.cooccurrence import following, near, shared_users
from fairsid.data.counts.weights import MAX_NEIGHBOURS, decayed
from fairsid.data.events import Events
from fairsid.ragged import Array

ERAS = 64
MAX_FAVOURITES = 256
SEGMENT_PRIOR = 20  # Events. A small segment's shares stay small.


def count_activity(events: Events, listed: Array, segments: Array) -> Activity:
    """listed: [items] whether the catalogue has it. segments: [users, attributes], or -1."""
    items, times = len(listed), np.sort(events.time)
    # Age is in events, so it needs no clock.
    age = len(times) - times.searchsorted(events.time, side="right")
    weights = decayed(age, len(times))
    lasting, eras = weights["lasting"], times[np.arange(1, ERAS) * len(times) // ERAS]
    columns = {name: np.bincount(events.item, its, items) for name, its in weights.items()}
    columns["last_tenth"] = np.bincount(events.item, age < len(times) / 10, items)
    columns |= _habits(events, items, weights["steady"], times[-1])
    cells = events.item * ERAS + eras.searchsorted(events.time, side="right")
    timeline = np.zeros(items * ERAS, np.uint8)
    cells, counts = np.unique(cells, return_counts=True)
    timeline[cells] = counts.clip(max=255)
    counts = events.item_counts(items)
    return Activity(
        {name: column.astype("f") for name, column in columns.items()}
        | {"events": counts.astype("i")},
        {
            "near": near(events, items, MAX_NEIGHBOURS),
            "next": following(events, items, lasting, MAX_NEIGHBOURS),
            "shared": shared_users(events, items, lasting, lasting, MAX_NEIGHBOURS),
            "lately": shared_users(events, items, lasting, weights["recent"], MAX_NEIGHBOURS),
        },
        _favourites(events, items, lasting, segments),
        timeline.reshape(items, ERAS),
        eras,
        int(times[-1]),
        (counts == 0) & ~listed,
    )


def _habits(events: Events, items: int, weights: Array, end: int) -> dict[str, Array]:
    order = np.argsort(events.user * items + events.item, kind="stable")
    user, item, time = events.user[order], events.item[order], events.time[order]
    again = np.append(False, (user[1:] == user[:-1]) & (item[1:] == item[:-1]))
    oldest, newest = np.full((2, items), np.nan)
    np.fmax.at(oldest, item, (end - time) / 1000)
    np.fmin.at(newest, item, (end - time) / 1000)
    gaps, repeats = (
        np.diff(time, prepend=0)[again] / 1000,
        np.bincount(item[again], minlength=items),
    )
    log_gaps = np.bincount(item[again], np.log1p(gaps), items) / np.where(repeats, repeats, np.nan)
    return {
        "targets": np.bincount(events.item, weights * events.is_target, items),
        "users": np.bincount(item[~again], minlength=items),
        "returners": np.bincount(item[again & ~np.roll(again, 1)], minlength=items),
        "age": oldest,
        "idle": newest,
        "interval": np.expm1(log_gaps),
    }


def _favourites(events: Events, items: int, weights: Array, segments: Array) -> Neighbours:
    if not segments.size:
        return Neighbours.none(0)
    rows, columns = np.nonzero((segments >= 0)[events.user])
    places = segments[events.user[rows], columns], events.item[rows]
    demand = sparse.csr_array((weights[rows], places), (segments.max() + 1, items))
    totals = sparse.diags_array(1 / (demand.sum(axis=1) + SEGMENT_PRIOR))
    return strongest.of_product(totals, demand, MAX_FAVOURITES, diagonal=True)
