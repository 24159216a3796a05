"""Named features, in groups. Each depends on the request and the item, never on other candidates.

A feature is called `group.name`. A ranker stores those names, so a released one keeps its meaning.
A constant that tells items apart, such as the price itself, is no feature: a network would use it
to learn items by heart.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np

from fairsid.components import load_components
from fairsid.ragged import Array
from fairsid.ranking.features.pairs import Columns, Pairs

# As `module.function`.
_LEARNT_FROM = (
    "generated.generator",
    "history.request",
    "history.repeat",
    "history.timing",
    "history.quantity",
    "history.types",
    "crowd.demand",
    "crowd.freshness",
    "crowd.cooccurrence",
    "crowd.segment",
    "content.text",
    "content.words",
    "content.category",
    "content.price",
)
_OTHERS = (
    "content.appeal",
    "generated.semantic_id",
    "weighted.weighted",
    "weighted.ids",
    "rules.rule",
)
DEFAULT_GROUPS = tuple(load_components(__name__, _LEARNT_FROM))
GROUPS: dict[str, Callable[[Pairs], Columns]] = load_components(__name__, _LEARNT_FROM + _OTHERS)


def features_of(pairs: Pairs, groups: Iterable[str]) -> Columns:
    return {
        f"{group}.{name}": column
        for group in groups
        for name, column in GROUPS[group](pairs).items()
    }


def feature_table(pairs: Pairs, names: list[str]) -> Array:
    """[features, pairs]. One that this snapshot cannot give, such as a lost column, is NaN."""
    groups, parts = _parts(tuple(names))
    found = {group: GROUPS[group](pairs) for group in groups}
    missing = np.full(len(pairs.keys), np.nan, "f")
    pairs.table = np.array([found[group].get(name, missing) for group, name in parts], "f")
    return pairs.table


@lru_cache(32)
def _parts(names: tuple[str, ...]) -> tuple[list[str], list[tuple[str, str]]]:
    parts = [name.partition(".")[::2] for name in names]
    return list(dict.fromkeys(group for group, _ in parts)), parts
