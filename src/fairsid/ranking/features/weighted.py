"""Terms of the weighted score in bundles of format 2. Only a migrated ranker names them."""

import numpy as np

from fairsid.ranking.features.generated import log_total
from fairsid.ranking.features.pairs import Columns, Pairs, of_items
from fairsid.ranking.keyed import find
from fairsid.ranking.state import State


def weighted(pairs: Pairs) -> Columns:
    profiles, model = pairs.profiles, pairs.state.generator
    columns = _of_the_item(pairs)
    names, table = pairs.state.tables[_of_the_item.__name__]
    shares = profiles.latest / profiles.total(profiles.latest)[profiles.rows]
    for trait in ("popular", "new"):
        affinity = profiles.total(shares * table[profiles.items, names.index(trait)])
        columns[f"{trait}_affinity"] = affinity[pairs.rows] * columns.pop(trait)
    unsold = pairs.state.activity.counts[pairs.items] == 0
    seen = find(profiles.own.keys, pairs.keys) >= 0
    popular = np.log1p(model.counts[pairs.items])
    return columns | {
        "popular": popular,
        "own_popular": seen * popular,
        "unsold_dense": unsold * pairs.dots(model.unit_rows, profiles.dense),
        "unsold_similar": unsold * pairs.dots(model.vector_rows, profiles.text),
    }


def ids(pairs: Pairs) -> Columns:
    """The exact probability of the item's ID, which costs a softmax over each leaf."""
    profiles, model, rows = pairs.profiles, pairs.state.generator, pairs.rows
    members = model.member[pairs.items].clip(min=0)
    exact = model.leaf_log_probs(profiles.prefixes, rows, members)
    exact += model.sibling_log_probs(profiles.dense, rows, members)
    untrained = pairs.dots(model.unit_rows, profiles.dense) - log_total(pairs)
    return {"log_prob": np.where(model.counts[pairs.items], exact, untrained)}


@of_items
def _of_the_item(state: State) -> Columns:
    shares, counts = state.demand / state.demand.sum(), state.generator.counts
    traits = {"popular": np.log1p(counts), "new": (counts == 0).astype("f")}
    # Centred on what is in demand, so that a typical user's affinity changes no score.
    columns = {name: values - shares @ values for name, values in traits.items()}
    weights = state.prior_weights
    prior = weights[0] * np.log1p(state.activity.recent_counts)
    prior = prior + weights[1] * traits["popular"] + weights[2] * traits["new"]
    return columns | {"best_seller": np.log(shares), "prior": prior - np.logaddexp.reduce(prior)}
