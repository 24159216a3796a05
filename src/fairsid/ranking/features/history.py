"""Features of the request, and of the user's own dealings with the item."""

import numpy as np

from fairsid.compiled import kernel
from fairsid.data.event_types import strength
from fairsid.data.histories import NO_TYPE
from fairsid.ragged import Array
from fairsid.ranking.features.pairs import HOUR, Columns, Pairs, fields, log_time

MAX_TYPES = 8
DAY = 24 * HOUR

REQUEST = fields(
    "has_history has_times events baskets basket_size last_basket variety popularity",
    "last_popularity",
)
REPEAT = fields("seen count slow fast share share_since_first closeness")
OWN_TIMING = fields("since before_last_visit interval due due_for_others lately")
TIMING = fields("away tenure snapshot_age visit_after_snapshot")


def request(pairs: Pairs) -> Columns:
    """The same for all of a request's candidates. They say how far to trust the others."""
    its = pairs.profiles
    counts = its.state.activity.counts[its.items].astype(float)
    events = its.baskets_back, its.slow_shares, counts
    return pairs.of_requests(_request(its.ends, its.last_visit, its.own_pairs[0], *events))


@kernel
def _request(
    ends: Array, last_visit: Array, own_rows: Array, baskets_back: Array, slow: Array, counts: Array
) -> Array:
    table, items = np.zeros(len(ends), REQUEST), np.zeros(len(ends))
    for row in own_rows:
        items[row] += 1
    for row, end in enumerate(ends):
        its, start = table[row], ends[row - 1] if row else 0
        its.has_history, its.has_times = end > start, np.isfinite(last_visit[row])
        events = float(end - start)
        its.events = np.log1p(events)
        if not events:
            its.baskets = its.basket_size = its.last_basket = its.variety = np.nan
            its.popularity = its.last_popularity = np.nan
            continue
        baskets, in_last, popularity = baskets_back[start] + 1, 0, 0.0
        for event in range(start, end):
            in_last += baskets_back[event] == 0
            popularity += slow[event] * np.log1p(counts[event])
        its.baskets, its.basket_size = np.log(baskets), np.log(events / baskets)
        its.last_basket, its.variety = np.log(in_last), items[row] / events
        its.popularity, its.last_popularity = popularity, np.log1p(counts[end - 1])
    return table


def repeat(pairs: Pairs) -> Columns:
    its, own = pairs.profiles, pairs.profiles.own
    sums = its.own_counts, its.own_slow, its.by_own(its.fast)
    table = _repeat(its.ends, its.baskets_back, its.own_pairs[0], own.firsts, own.lasts, *sums)
    return pairs.look_up(own.keys, table, 0)


@kernel
def _repeat(
    ends: Array,
    baskets_back: Array,
    rows: Array,
    firsts: Array,
    lasts: Array,
    counts: Array,
    slow: Array,
    fast: Array,
) -> Array:
    table = np.zeros(len(rows), REPEAT)
    for own, row in enumerate(rows):
        its, count = table[own], counts[own]
        its.seen, its.count = 1, np.log(count)
        its.slow, its.fast = np.log1p(4 * slow[own]), np.log1p(4 * fast[own])
        its.share = count / (baskets_back[ends[row - 1] if row else 0] + 1)
        its.share_since_first = count / (baskets_back[firsts[own]] + 2)
        its.closeness = 1 / np.sqrt(1 + baskets_back[lasts[own]])
    return table


def timing(pairs: Pairs) -> Columns:
    """When the request is made, and whether a repeat is due."""
    its, own = pairs.profiles, pairs.profiles.own
    (rows, items), clocks = its.own_pairs, (its.times, its.now, its.last_visit)
    usual = its.state.activity.columns["interval"][items].astype(float)
    of_own = _own_timing(*clocks, rows, own.labels, own.firsts, own.lasts, its.own_counts, usual)
    of_request = _timing(*clocks, its.snapshot_age, its.ends)
    return pairs.look_up(own.keys, of_own, np.nan) | pairs.of_requests(of_request)


@kernel
def _own_timing(
    times: Array,
    now: Array,
    last_visit: Array,
    rows: Array,
    labels: Array,
    firsts: Array,
    lasts: Array,
    counts: Array,
    usual_intervals: Array,
) -> Array:
    table, lately = np.zeros(len(rows), OWN_TIMING), np.zeros(len(rows))
    for event, own in enumerate(labels):
        lately[own] += np.exp2(np.minimum(times[event] - now[rows[own]], 0) / (45 * DAY))
    for own, row in enumerate(rows):
        its, last = table[own], times[lasts[own]]
        its.since = log_time(now[row] - last)
        its.before_last_visit = log_time(last_visit[row] - last)
        its.interval = log_time((last - times[firsts[own]]) / (counts[own] - 1))  # NaN for one.
        its.due = its.since - its.interval
        its.due_for_others = its.since - log_time(usual_intervals[own])
        its.lately = np.log(lately[own] + 0.01)
    return table


@kernel
def _timing(times: Array, now: Array, last_visit: Array, snapshot_age: Array, ends: Array) -> Array:
    table = np.zeros(len(ends), TIMING)
    for row, end in enumerate(ends):
        its, start, visit = table[row], ends[row - 1] if row else 0, last_visit[row]
        its.away = log_time(now[row] - visit)
        its.tenure = log_time(visit - times[start]) if end > start else np.nan
        its.snapshot_age = log_time(snapshot_age[row])
        its.visit_after_snapshot = np.nan if np.isnan(visit) else visit > 0
    return table


def quantity(pairs: Pairs) -> Columns:
    profiles = pairs.profiles
    logs = np.log(profiles.histories.quantities)
    usual, last = profiles.mean_where_known(logs), logs[profiles.own.lasts]
    of_own = {"last": last, "over_usual": last - usual[profiles.own_pairs[0]]}
    return pairs.look_up(profiles.own.keys, of_own, np.nan) | {"usual": usual[pairs.rows]}


def types(pairs: Pairs) -> Columns:
    """How the user has dealt with the item: a cart is not yet a purchase."""
    profiles, names = pairs.profiles, pairs.state.vocabulary.event_types
    if not names:
        return {}
    kinds, last = profiles.histories.types, np.where(profiles.lengths, profiles.ends - 1, -1)
    of_own, of_request = {}, {"known": profiles.total(kinds != NO_TYPE) > 0}
    for name in sorted(names, key=strength, reverse=True)[:MAX_TYPES]:
        matches = kinds == names.index(name)
        of_own[f"{name}.count"] = np.log1p(profiles.by_own(matches))
        of_own[f"{name}.last"] = matches[profiles.own.lasts]
        of_request[f"{name}.share"] = profiles.total(profiles.slow_shares * matches)
        of_request[f"{name}.latest"] = np.append(matches, np.nan)[last]
    return pairs.look_up(profiles.own.keys, of_own, 0) | pairs.of_requests(of_request)
