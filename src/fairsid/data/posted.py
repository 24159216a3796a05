"""Events that were posted to the service: which of them count, and which a log holds already."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairsid.data.event_types import DISLIKED, NO_EVENT, UNDONE, strength, type_name
from fairsid.data.events import DAY
from fairsid.id_index import rows_in
from fairsid.ragged import Array

# A shop's own record of an event seldom has the very time that was posted.
SAME_WITHIN = 60_000
PURCHASE = "purchase"


class Posted(NamedTuple):
    position: int  # In the store. It rises with each event.
    user_id: str
    item_id: str
    time: int  # Milliseconds.
    event: str  # As `type_name` spells it, or empty.
    quantity: float | None
    price: float | None


_TYPES = pa.int64(), pa.string(), pa.string(), pa.int64(), pa.string(), pa.float32(), pa.float64()
SCHEMA = pa.schema(zip(Posted._fields, _TYPES, strict=True))


def as_table(events: Sequence[Posted]) -> pa.Table:
    columns = zip(*events, strict=True) if events else [()] * len(SCHEMA)
    return pa.Table.from_arrays(list(map(pa.array, columns, _TYPES)), schema=SCHEMA)


def counts(name: str, wanted: Iterable[str] = ()) -> bool:
    """Whether this type is a sign of interest. wanted: `data.event_types`."""
    if name and (names := set(map(type_name, wanted))):
        return name in names
    return not re.fullmatch(NO_EVENT, name)


def is_purchase(name: str) -> bool:
    return strength(name) == strength(PURCHASE) and counts(name)


def turns_down(name: str, with_seen: bool) -> bool:
    """A dislike bars its item, and what was sent back counts as seen."""
    return bool(re.fullmatch(f"{DISLIKED}|{UNDONE}" if with_seen else DISLIKED, name))


def of_type(names: pa.ChunkedArray, holds: Callable[[str], bool]) -> Array:
    """[events] bool. A log has few types, so each is judged once."""
    distinct = pc.unique(names)
    judged = np.array([holds(name or "") for name in distinct.to_pylist()], bool)
    return judged[rows_in(names, distinct)]


def has_only_dates(times: Array) -> bool:
    """A zone with summer time has two midnights."""
    return len(times) > 2 and len(np.unique(times[:: max(1, len(times) // 1000)] % DAY)) <= 2


def twins(ours: Sequence[Array], theirs: Sequence[Array], by_day: bool = False) -> Array:
    """[ours] for each event, the nearest of theirs that is the same event, or -1.

    Each side is keys (of a user and an item), times and types. A negative type matches any.
    by_day: their times are midnights, and stand for the whole day.
    """
    (keys, times, types), near = ours, np.flatnonzero(np.isin(theirs[0], ours[0]))
    found = np.full(len(keys), -1)
    for kind in np.unique(types):
        own = np.flatnonzero(types == kind)
        rows = near[(theirs[2][near] == kind) | (theirs[2][near] < 0) | (kind < 0)]
        if not len(rows):
            continue
        rows = rows[np.lexsort((theirs[1][rows], theirs[0][rows]))]
        both = [np.append(theirs[n][rows], ours[n][own]) for n in (1, 0)]
        order = np.lexsort(both)
        later = (order < len(rows)).cumsum()[np.argsort(order)[len(rows) :]]
        best = np.full(len(own), np.inf)
        for neighbour in (rows[(later - 1).clip(0)], rows[later.clip(max=len(rows) - 1)]):
            lag = times[own] - theirs[1][neighbour]
            close = (lag >= -SAME_WITHIN) & (lag < DAY if by_day else lag <= SAME_WITHIN)
            better = close & (theirs[0][neighbour] == keys[own]) & (np.abs(lag) < best)
            found[own[better]], best[better] = neighbour[better], np.abs(lag[better])
    return found


def held_by(ours: Sequence[Array], theirs: Sequence[Array], by_day: bool = False) -> Array:
    """[ours] bool. Each of their events stands for one of ours, or with dates for the day's."""
    found = twins(ours, theirs, by_day)
    if by_day or not (matched := np.flatnonzero(found >= 0)).size:
        return found >= 0
    matched = matched[np.argsort(np.abs(ours[1][matched] - theirs[1][found[matched]]), stable=True)]
    held = np.zeros(len(found), bool)
    held[matched[np.unique(found[matched], return_index=True)[1]]] = True
    return held


def held_in(ours: pa.Table, theirs: pa.Table, by_day: bool = False) -> Array:
    """`held_by` for tables of user_id, item_id, time and perhaps type."""
    names = ["user_id", "item_id"] + ["type"] * all(
        "type" in t.schema.names for t in (ours, theirs)
    )
    known = {name: pc.unique(ours[name]).drop_null() for name in names}

    def columns(table: pa.Table) -> tuple[Array, Array, Array]:
        user, item, *kinds = (rows_in(table[name], known[name]) for name in names)
        keys = np.where((user >= 0) & (item >= 0), user * len(known["item_id"]) + item, -1)
        if not kinds:
            return keys, table["time"].to_numpy(), np.full(len(keys), -1)
        is_other = (kinds[0] < 0) & table["type"].is_valid().to_numpy()
        return keys, table["time"].to_numpy(), np.where(is_other, len(known["type"]), kinds[0])

    return held_by(columns(ours), columns(theirs), by_day)
