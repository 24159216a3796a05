"""A batch of requests, and what several sources and features want to know of their histories."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairsid.compiled import kernel
from fairsid.data.histories import NO_TIME, Queries
from fairsid.model.prefixes import Prefixes
from fairsid.ragged import Array
from fairsid.ranking.keyed import Groups, keys_of, pairs_of
from fairsid.ranking.neighbours import WAYS, neighbour_sums
from fairsid.ranking.state import State

MAX_HISTORY = 1000  # Events that features read.
# What an event weighs beside the next one, and a basket beside the next one.
LATEST, FAST, SLOW = 0.7, 0.6, 0.92
STALE, TYPICAL_WAIT = 10, 0.2  # In units of the oldest snapshot that training saw.
NEAR_REACH = 8  # The last events, whose near neighbours count.


class Sums(NamedTuple):
    keys: Array  # Of requests and items, sorted.
    columns: dict[str, Array]  # [keys]


VISIT = np.dtype([("events", np.int64), ("away", float), ("snapshot_age", float)])


class Profiles:
    """Each array that is not marked has an entry for each event, request by request."""

    def __init__(self, state: State, queries: Queries, horizon: float = np.inf) -> None:
        """horizon: the oldest snapshot that the ranker has learnt from, in seconds.

        It is 0 for one that has never been told the time, which then is not told now.
        """
        histories, unknown = queries.histories.last(MAX_HISTORY).compact(), state.activity.unknown
        if unknown is not None:  # The service would not know these ids.
            histories = histories.only(~unknown[histories.values])
        self.state, self.histories, self.segments = state, histories, queries.segments
        self.beam = Sums(np.zeros(0, np.int64), {"log_prob": np.zeros(0, "f")})  # If one has run.
        self.items, self.lengths, self.ends = histories.values, histories.lengths, histories.ends
        self.all_have_history = bool(self.lengths.all())
        span = state.generator.model.settings.history
        places, self.opens, decays = _order(histories.times, self.ends, span)
        self.rows, self.events_back, self.baskets_back = places
        self.fast, self.slow, self.latest, self.fast_shares, self.slow_shares = decays

        end = state.activity.newest_time if state.vocabulary.has_times else None
        now = np.ascontiguousarray(queries.now, np.int64)
        start = np.nan if end is None else float(end)
        # Seconds after the snapshot's newest event, or NaN. The last three are [requests].
        self.times, clocks = _clocks(histories.times, self.ends, now, start, float(horizon))
        self.last_visit, self.now, self.snapshot_age = clocks

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def visits(self) -> Array:
        """[requests] VISIT: what a probability's context says of the request. Times in seconds."""
        visits = np.empty(len(self), VISIT)
        visits["events"], visits["snapshot_age"] = self.lengths, self.snapshot_age
        visits["away"] = self.now - self.last_visit
        return visits

    def total(self, values: Array) -> Array:
        """[requests] sums over each one's events."""
        return np.bincount(self.rows, values, len(self))

    def mean_where_known(self, values: Array) -> Array:
        """[requests], in which later baskets weigh more. NaN if no event has a value."""
        return _mean_where_known(values, self.slow, self.ends)

    @cached_property
    def own(self) -> Groups:
        return Groups.of(keys_of(self.rows, self.items))

    def by_own(self, values: Array) -> Array:
        """[own items] sums over the events of each."""
        return np.bincount(self.own.labels, values, len(self.own.keys))

    @cached_property
    def own_pairs(self) -> tuple[Array, Array]:
        return pairs_of(self.own.keys)

    @cached_property
    def own_counts(self) -> Array:
        return np.bincount(self.own.labels).astype(float)

    @cached_property
    def own_slow(self) -> Array:
        return self.by_own(self.slow)

    @cached_property
    def neighbours(self) -> Sums:
        """How strongly each item goes with the history, in each of several ways."""
        near = self.latest * (self.events_back < NEAR_REACH)
        weights = self.by_own(near), self.by_own(self.fast_shares), self.by_own(self.slow_shares)
        keys, sums = neighbour_sums(self.state.neighbours, self.own.keys, *weights, len(self))
        return Sums(keys, dict(zip(WAYS, sums[:, : len(keys)], strict=True)))

    @cached_property
    def favourites(self) -> list[Sums]:
        """By attribute, each item's share of the demand of users like this one."""
        table, found = self.state.activity.favourites, []
        for segments in self.segments.T:
            rows = np.flatnonzero((segments >= 0) & (segments < len(table.lengths)))
            lengths, items, shares = table.of(segments[rows])
            groups = Groups.of(keys_of(rows.repeat(lengths), items))
            found.append(Sums(groups.keys, {"share": shares[groups.firsts]}))
        return found

    @cached_property
    def prefixes(self) -> Prefixes:
        return self.state.generator.prefixes(self.histories)

    @cached_property
    def dense(self) -> Array:
        return self.prefixes.dense_queries()

    @cached_property
    def text(self) -> Array:
        return self.direction(self.state.generator.vector_rows, self.latest)

    def direction(self, table: Array, weights: Array) -> Array:
        """[requests, columns] of the weighted sum of the table's rows for the history's items."""
        return _direction(table, self.items, weights, self.ends)


@kernel
def _order(times: Array, ends: Array, span: int) -> tuple[Array, Array, Array]:
    """Each event's place, whether it opens a basket, as each bare id does, and its weights."""
    places, decays = np.empty((3, len(times)), np.int64), np.empty((5, len(times)))
    opens, start = np.empty(len(times), np.bool_), 0
    for row, end in enumerate(ends):
        baskets, fast, slow, latest, all_fast, all_slow = 0, 1.0, 1.0, 1.0, 0.0, 0.0
        for at in range(end - 1, start - 1, -1):
            places[0, at], places[1, at], places[2, at] = row, end - 1 - at, baskets
            decays[0, at], decays[1, at], decays[2, at] = fast, slow, latest * (end - at <= span)
            latest, all_fast, all_slow = latest * LATEST, all_fast + fast, all_slow + slow
            opens[at] = at == start or times[at] == NO_TIME or times[at] != times[at - 1]
            if opens[at]:
                baskets, fast, slow = baskets + 1, fast * FAST, slow * SLOW
        for at in range(start, end):
            decays[3, at], decays[4, at] = decays[0, at] / all_fast, decays[1, at] / all_slow
        start = end
    return places, opens, decays


@kernel
def _clocks(
    times: Array, ends: Array, nows: Array, zero: float, horizon: float
) -> tuple[Array, Array]:
    seconds, clocks, start = np.empty(len(times)), np.empty((3, len(ends))), 0
    for row, end in enumerate(ends):
        timed = 0
        for at in range(start, end):
            seconds[at] = np.nan if times[at] == NO_TIME else (times[at] - zero) / 1000
            timed += not np.isnan(seconds[at])
        visit = seconds[start + timed - 1] if timed else np.nan
        now = np.nan if nows[row] == NO_TIME or not horizon else (nows[row] - zero) / 1000
        now, known = visit if now < visit else now, visit if visit > 0 else 0.0
        # Long past all that is known, the log has ended, and the clock says nothing of it.
        latest = known + (TYPICAL_WAIT * horizon if now - known > STALE * horizon else horizon)
        now = latest if now > latest else now
        if 0 < timed < end - start:  # Its bare ids happen now.
            visit = now if now > visit else visit
            for at in range(start, end):
                seconds[at] = visit if np.isnan(seconds[at]) else seconds[at]
        clocks[0, row], clocks[1, row] = visit, now
        clocks[2, row] = 0.0 if now < 0 else horizon if now > horizon else now
        start = end
    return seconds, clocks


@kernel
def _mean_where_known(values: Array, weights: Array, ends: Array) -> Array:
    means = np.empty(len(ends))
    for row, end in enumerate(ends):
        total = weight = 0.0
        for at in range(ends[row - 1] if row else 0, end):
            if np.isfinite(values[at]):
                total, weight = total + weights[at] * values[at], weight + weights[at]
        means[row] = total / weight
    return means


@kernel
def _direction(table: Array, items: Array, weights: Array, ends: Array) -> Array:
    found = np.zeros((len(ends), table.shape[1]), np.float32)
    for row, end in enumerate(ends):
        total, squares = found[row], np.float32(1e-24)
        for event in range(ends[row - 1] if row else 0, end):
            vector, weight = table[items[event]], np.float32(weights[event])
            for at in range(len(total) if weight else 0):
                total[at] += weight * vector[at]
        for at in range(len(total)):
            squares += total[at] * total[at]
        for at in range(len(total)):
            total[at] /= np.sqrt(squares)
    return found
