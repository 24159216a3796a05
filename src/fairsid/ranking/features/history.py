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

    profiles = pairs.profiles

    some = np.where(profiles.lengths, 1, np.nan)

    baskets, events = profiles.total(profiles.opens) * some, profiles.lengths * some

    items = np.bincount(pairs_of(profiles.own.keys)[0], minlength=len(profiles))

    counts = np.log1p(profiles.state.activity.counts[profiles.items])

    return pairs.of_requests(
        {
            "has_history": profiles.lengths > 0,
            "has_times": np.isfinite(profiles.last_visit),
            "events": np.log1p(profiles.lengths),
            "baskets": np.log(baskets),
            "basket_size": np.log(events / baskets),
            "last_basket": np.log(profiles.total(profiles.baskets_back == 0) * some),
            "variety": items / events,
            "popularity": profiles.total(profiles.shares(profiles.slow) * counts) * some,
            "last_popularity": profiles.of_last_event(counts),
        }
    )


def repeat(pairs: Pairs) -> Columns:

    profiles = pairs.profiles

    count = profiles.by_own(np.ones(len(profiles.rows)))

    first, last = (
        profiles.baskets_back[events] for events in (profiles.own.firsts, profiles.own.lasts)
    )

    totals = {
        "seen": np.ones(len(count)),
        "count": np.log(count),
        "slow": np.log1p(4 * profiles.own_slow),
        "fast": np.log1p(4 * profiles.by_own(profiles.fast)),
        "share": count / profiles.total(profiles.opens)[pairs_of(profiles.own.keys)[0]],
        "share_since_first": count / (first + 2),
        "closeness": 1 / np.sqrt(1 + last),
    }

    return pairs.look_up(profiles.own.keys, totals, 0)


def timing(pairs: Pairs) -> Columns:
    """When the request is made, and whether a repeat is due."""

    profiles = pairs.profiles

    (rows, items), some = pairs_of(profiles.own.keys), np.where(profiles.lengths, 1, np.nan)

    first, last = profiles.times[profiles.own.firsts], profiles.times[profiles.own.lasts]

    repeats = profiles.by_own(np.ones(len(profiles.rows))) - 1

    interval = log_time((last - first) / np.where(repeats, repeats, np.nan))

    since = log_time(profiles.now[rows] - last)

    waited = np.exp2(np.minimum(profiles.times - profiles.now[profiles.rows], 0) / (45 * DAY))

    of_own = {
        "since": since,
        "before_last_visit": log_time(profiles.last_visit[rows] - last),
        "interval": interval,
        "due": since - interval,
        "due_for_others": since - log_time(profiles.state.activity.columns["interval"][items]),
        "lately": np.log(profiles.by_own(waited) + 0.01),
    }

    began = np.append(profiles.times, np.nan)[profiles.histories.starts] * some

    away = profiles.now - profiles.last_visit

    of_request = {
        "away": log_time(away),
        "tenure": log_time(profiles.last_visit - began),
        "snapshot_age": log_time(profiles.snapshot_age),
        "visit_after_snapshot": (profiles.last_visit > 0) + 0 * profiles.last_visit,
    }

    return pairs.look_up(profiles.own.keys, of_own, np.nan) | pairs.of_requests(of_request)


def quantity(pairs: Pairs) -> Columns:

    profiles = pairs.profiles

    logs = np.log(profiles.histories.quantities)

    usual = profiles.mean_where_known(logs)

    last = logs[profiles.own.lasts]

    of_own = {"last": last, "over_usual": last - usual[pairs_of(profiles.own.keys)[0]]}

    return pairs.look_up(profiles.own.keys, of_own, np.nan) | pairs.of_requests({"usual": usual})


def types(pairs: Pairs) -> Columns:
    """How the user has dealt with the item: a cart is not yet a purchase."""

    profiles, names = pairs.profiles, pairs.state.vocabulary.event_types

    if not names:
        return {}

    kinds = profiles.histories.types

    of_own, of_request = {}, {"known": profiles.total(kinds != NO_TYPE) > 0}

    for name in sorted(names, key=strength, reverse=True)[:MAX_TYPES]:
        matches = kinds == names.index(name)

        of_own[f"{name}.count"] = np.log1p(profiles.by_own(matches))

        of_own[f"{name}.last"] = matches[profiles.own.lasts]

        of_request[f"{name}.share"] = profiles.total(profiles.shares(profiles.slow) * matches)

        of_request[f"{name}.latest"] = profiles.of_last_event(matches)

    return pairs.look_up(profiles.own.keys, of_own, 0) | pairs.of_requests(of_request)
