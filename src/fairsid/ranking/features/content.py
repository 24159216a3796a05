"""Features from what the item is: its vector, its categories, its price and its appeal."""

import numpy as np

from fairsid.ranking.features.pairs import Columns, Pairs, of_items
from fairsid.ranking.keyed import Groups, distinct, find, keys_of, look_up
from fairsid.ranking.state import State

WORD_REACH = 50  # The last events whose titles count.


def text(pairs: Pairs) -> Columns:
    """Cosines of the item's vector and the history's."""
    return pairs.likeness(pairs.state.vectors, pairs.profiles.text)


def words(pairs: Pairs) -> Columns:
    """The rare words that its title shares with the history's."""

    profiles, table = pairs.profiles, pairs.state.vocabulary.words

    if table is None:
        return {}

    read, weights = profiles.events_back < WORD_REACH, pairs.state.word_weights

    rows, items = profiles.rows[read, None], profiles.items[read]

    # Numbered anew among the batch's words, so that a table of requests and words is small.

    used, numbers = distinct(table[items].ravel()), np.zeros(pairs.state.word_count, np.int32)

    numbers[used], width = np.arange(1, len(used) + 1), len(used) + 1

    cells = (rows * width + numbers[table[items]]).ravel()

    wanted, theirs = pairs.rows[:, None] * width + numbers[table[pairs.items]], weights[pairs.items]

    fast, slow = (
        np.bincount(cells, terms.ravel(), len(profiles) * width).astype("f").take(wanted) * theirs
        for decay in (profiles.fast, profiles.slow)
        for terms in [profiles.shares(decay * read)[read, None] * weights[items]]
    )

    sums = {"fast": fast.sum(1), "slow": slow.sum(1), "first": fast[:, 0] + slow[:, 0]}

    return {name: np.log1p(50 * values) for name, values in sums.items()}


def category(pairs: Pairs) -> Columns:
    """How much of the history shares the item's value, for each column."""

    profiles, categories = pairs.profiles, pairs.state.vocabulary.categories

    columns = dict(_categories(pairs)) if categories else {}

    for name, values in categories.items():
        groups, wanted = (
            Groups.of(keys_of(profiles.rows, values[profiles.items] + 1)),
            values[pairs.items],
        )

        labels, size = groups.labels(), len(groups.keys)

        sums = {
            "events": np.log1p(np.bincount(labels, minlength=size)),
            "slow": np.log1p(50 * np.bincount(labels, profiles.shares(profiles.slow), size)),
            "fast": np.log1p(50 * np.bincount(labels, profiles.shares(profiles.fast), size)),
            "closeness": 1 / np.sqrt(1 + profiles.baskets_back[groups.lasts]),
        }

        places = np.where(wanted < 0, -1, find(groups.keys, keys_of(pairs.rows, wanted + 1)))

        table = look_up(np.array(list(sums.values())), places, 0)

        columns |= {f"{name}.{key}": row for key, row in zip(sums, table, strict=True)}

    return columns


@of_items
def _categories(state: State) -> Columns:

    columns, totals = {}, state.activity.columns

    for name, values in state.vocabulary.categories.items():
        recent, steady, events, users = (
            np.where(values < 0, np.nan, np.bincount(values + 1, totals[column])[values + 1])
            for column in ("recent", "steady", "events", "users")
        )

        columns[f"{name}.trend"] = np.log((recent + 1) / (steady + 5))

        columns[f"{name}.share"] = np.log((totals["steady"] + 0.1) / (steady + 1))

        columns[f"{name}.repeats"] = np.log((events + 10) / (users + 10))

    return columns


def price(pairs: Pairs) -> Columns:

    profiles, logs = pairs.profiles, pairs.state.vocabulary.log_prices

    if logs is None:
        return {}

    usual = profiles.mean_where_known(logs[profiles.items])

    return {"over_usual": logs[pairs.items] - usual[pairs.rows]}


@of_items
def appeal(state: State) -> Columns:
    assert state.appeal is not None
    logits = state.appeal.logits(state.vectors).cpu().numpy()
    return {str(outcome): column for outcome, column in enumerate(logits.T)}
