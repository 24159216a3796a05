"""Features from what the item is: its vector, its categories, its price and its appeal."""

import numpy as np

from fairsid.ranking.features.matches import shared_value, shared_words
from fairsid.ranking.features.pairs import Columns, Pairs, log_one_plus, of_items
from fairsid.ranking.state import State


def text(pairs: Pairs) -> Columns:
    """Cosines of the item's vector and the history's."""
    return pairs.likeness(pairs.state.generator.vector_rows, pairs.profiles.text)


def words(pairs: Pairs) -> Columns:
    """The rare words that its title shares with the history's."""
    profiles, table = pairs.profiles, pairs.state.vocabulary.words
    if table is None:
        return {}
    history = profiles.items, profiles.ends, profiles.fast, profiles.slow
    sums = shared_words(table, pairs.state.word_weights, *history, pairs.rows, pairs.items)
    return dict(zip(("fast", "slow", "first"), log_one_plus(50 * sums), strict=True))


def category(pairs: Pairs) -> Columns:
    """How much of the history shares the item's value, for each column."""
    profiles, categories = pairs.profiles, pairs.state.vocabulary.categories
    columns = _categories(pairs) if categories else {}
    weights = 50 * profiles.slow_shares, 50 * profiles.fast_shares, profiles.baskets_back
    for name, values in categories.items():
        sums = shared_value(
            values, profiles.items, profiles.ends, *weights, pairs.rows, pairs.items
        )
        log_one_plus(sums[:3])
        for kind, column in zip(("events", "slow", "fast", "closeness"), sums, strict=True):
            columns[f"{name}.{kind}"] = column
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
