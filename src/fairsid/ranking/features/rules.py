"""The scores of simple rules. Each is the only feature of a baseline's ranker."""

import numpy as np

from fairsid.ranking.features.pairs import Columns, Pairs


def rule(pairs: Pairs) -> Columns:
    """As logs, which a calibrator can turn into probabilities. Recent demand settles ties."""
    profiles, state = pairs.profiles, pairs.state
    demand = state.demand[pairs.items] / state.demand[state.best_sellers[0]].clip(min=1)
    counts = {"all": profiles.own_counts, "slow": profiles.own_slow}
    own = pairs.look_up(profiles.own.keys, counts, 0)
    sums = pairs.look_up(*profiles.neighbours, 0)
    together = sums["next_fast"] + sums["shared_slow"]
    likeness = pairs.dots(state.generator.vector_rows, profiles.text)
    scores = {
        "popular": state.activity.counts[pairs.items] + 1e-2 * demand,
        "trending": demand,
        "together": together + 1e-6 * demand,
        "together_in_demand": (together + 1e-4) * np.sqrt(demand),
        "text": np.exp(5 * likeness) + 1e-3 * demand,
        "again": own["all"] + 0.5 * demand,
        "again_lately": own["slow"] + 0.05 * demand,
    }
    return {name: np.log(score) for name, score in scores.items()}
