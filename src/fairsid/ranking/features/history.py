"""Features of the request, and of the user's own dealings with the item."""

import numpy as np

from fairsid.data.event_types import strength
from fairsid.data.histories import NO_TYPE
from fairsid.ranking.features.pairs import HOUR, Columns, Pairs, log_time
from fairsid.ranking.keyed import pairs_of

MAX_TYPES = 8
DAY = 24 * HOUR


def request(pairs: Pairs) -> Columns:
    """The same for all of a request's candidates. They say how far to trust the others."""
    its = pairs.profiles
    some = np.where(its.lengths, 1, np.nan)
    baskets, events = its.total(its.opens) * some, its.lengths * some
    items = np.bincount(pairs_of(its.own.keys)[0], minlength=len(its))
    counts = np.log1p(its.state.activity.counts[its.items])
    return pairs.of_requests(
        {
            "has_history": its.lengths > 0,
            "has_times": np.isfinite(its.last_visit),
            "events": np.log1p(its.lengths),
            "baskets": np.log(baskets),
            "basket_size": np.log(events / baskets),
            "last_basket": np.log(its.total(its.baskets_back == 0) * some),
            "variety": items / events,
            "popularity": its.total(its.shares(its.slow) * counts) * some,
            "last_popularity": its.of_last_event(counts),
        }
    )


def own(pairs: Pairs) -> Columns:
    its = pairs.profiles
    count = its.by_own(np.ones(len(its.rows)))
    first, last = (its.baskets_back[events] for events in (its.own.firsts, its.own.lasts))
    totals = {
        "seen": np.ones(len(count)),
        "count": np.log(count),
        "slow": np.log1p(4 * its.own_slow),
        "fast": np.log1p(4 * its.by_own(its.fast)),
        "share": count / its.total(its.opens)[pairs_of(its.own.keys)[0]],
        "share_since_first": count / (first + 2),
        "closeness": 1 / np.sqrt(1 + last),
    }
    return pairs.look_up(its.own.keys, totals, 0)


def timing(pairs: Pairs) -> Columns:
    """When the request is made, and whether a repeat is due."""
    its = pairs.profiles
    (rows, items), some = pairs_of(its.own.keys), np.where(its.lengths, 1, np.nan)
    first, last = its.times[its.own.firsts], its.times[its.own.lasts]
    repeats = its.by_own(np.ones(len(its.rows))) - 1
    interval = log_time((last - first) / np.where(repeats, repeats, np.nan))
    since = log_time(its.now[rows] - last)
    waited = np.exp2(np.minimum(its.times - its.now[its.rows], 0) / (45 * DAY))
    of_own = {
        "since": since,
        "before_last_visit": log_time(its.last_visit[rows] - last),
        "interval": interval,
        "due": since - interval,
        "due_for_others": since - log_time(its.state.activity.columns["interval"][items]),
        "lately": np.log(its.by_own(waited) + 0.01),
    }
    began = np.append(its.times, np.nan)[its.histories.starts] * some
    away = its.now - its.last_visit
    of_request = {
        "away": log_time(away),
        "tenure": log_time(its.last_visit - began),
        "snapshot_age": log_time(its.snapshot_age),
        "visit_after_snapshot": (its.last_visit > 0) + 0 * its.last_visit,
    }
    return pairs.look_up(its.own.keys, of_own, np.nan) | pairs.of_requests(of_request)


def quantity(pairs: Pairs) -> Columns:
    its = pairs.profiles
    logs = np.log(its.histories.quantities)
    usual = its.total(its.shares(its.slow) * logs) * np.where(its.lengths, 1, np.nan)
    last = logs[its.own.lasts]
    of_own = {"last": last, "over_usual": last - usual[pairs_of(its.own.keys)[0]]}
    return pairs.look_up(its.own.keys, of_own, np.nan) | pairs.of_requests({"usual": usual})


def types(pairs: Pairs) -> Columns:
    """How the user has dealt with the item: a cart is not yet a purchase."""
    its, names = pairs.profiles, pairs.state.vocabulary.event_types
    if not names:
        return {}
    kinds = its.histories.types
    of_own, of_request = {}, {"known": its.total(kinds != NO_TYPE) > 0}
    for name in sorted(names, key=strength, reverse=True)[:MAX_TYPES]:
        matches = kinds == names.index(name)
        of_own[f"{name}.count"] = np.log1p(its.by_own(matches))
        of_own[f"{name}.last"] = matches[its.own.lasts]
        of_request[f"{name}.share"] = its.total(its.shares(its.slow) * matches)
        of_request[f"{name}.latest"] = its.of_last_event(matches)
    return pairs.look_up(its.own.keys, of_own, 0) | pairs.of_requests(of_request)
