"""Features from the generative model."""

import numpy as np

from fairsid.ragged import Array
from fairsid.ranking.features.pairs import Columns, Pairs

NEVER_GENERATED = -30  # What stands for the log-probability of an untrained item.


def generator(pairs: Pairs) -> Columns:
    profiles, model = pairs.profiles, pairs.state.generator
    columns = pairs.likeness(model.unit_rows, profiles.dense)
    dense, members = columns.pop("latest"), model.member[pairs.items]
    untrained, known = members < 0, np.maximum(members, 0)
    prefix = model.leaf_log_probs(profiles.prefixes, pairs.rows, known) - model.log_sizes[known]
    prefix[untrained | np.isnan(dense)] = np.nan
    return columns | {
        "untrained": untrained,
        "dense": dense,
        "log_prob": dense - log_total(pairs),
        "prefix": prefix,
    }


def semantic_id(pairs: Pairs) -> Columns:
    """Items that share an ID share its probability as they do its training events."""
    profiles, model = pairs.profiles, pairs.state.generator
    log_probs = pairs.look_up(*profiles.beam, np.nan)["log_prob"]
    prompted, trained = profiles.lengths[pairs.rows] > 0, model.counts[pairs.items] > 0
    if (missing := np.isnan(log_probs) & prompted & trained).any():
        members = model.member[pairs.items[missing]]
        found = model.leaf_log_probs(profiles.prefixes, pairs.rows[missing], members)
        log_probs[missing] = found + model.log_shares[members]
    return {"log_prob": np.where(prompted, np.where(trained, log_probs, NEVER_GENERATED), np.nan)}


def log_total(pairs: Pairs) -> Array:
    """[pairs] an estimate of the log-sum-exp of the request's dense logits."""
    return pairs.state.generator.log_totals(pairs.profiles.dense)[pairs.rows]
