"""Features from the generative model."""

import numpy as np
from torch.nn.functional import normalize

from fairsid.ragged import Array
from fairsid.ranking.features.pairs import Columns, Pairs, of_items
from fairsid.ranking.state import State


def generator(pairs: Pairs) -> Columns:
    its, model = pairs.profiles, pairs.state.generator
    some = np.where(its.lengths, 1, np.nan).astype("f")[pairs.rows]
    dense = pairs.dots(its.dense, model.units)
    members = model.member[pairs.tensors[1]]
    known = members.clamp(min=0)
    leaves = model.tree.levels[-1]
    of_leaf = model.leaf_log_probs(its.states, pairs.tensors[0], known)
    prefix = (of_leaf - leaves.size[leaves.node_of[known]].log()).cpu().numpy()
    return _training(pairs) | {
        "dense": dense * some,
        "log_prob": (dense - log_total(pairs)) * some,
        "prefix": np.where(members.cpu().numpy() >= 0, prefix, np.nan) * some,
        "last": pairs.dots(its.mean(model.units, its.events_back == 0), model.units) * some,
        "lasting": pairs.dots(normalize(its.mean(model.units, its.slow)), model.units) * some,
    }


def log_total(pairs: Pairs) -> Array:
    """[pairs] an estimate of the log-sum-exp of the request's dense logits."""
    model = pairs.state.generator
    totals = (pairs.profiles.dense @ model.landmarks.T).logsumexp(1).cpu().numpy()
    return totals[pairs.rows] + np.float32(np.log(len(model.trained) / len(model.landmarks)))


@of_items
def _training(state: State) -> Columns:
    counts = state.generator.counts
    return {"events": np.log1p(counts), "untrained": counts == 0}
