"""Fit the weights of the score's signals on validation requests."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from fairsid.calibration.prior import minimise
from fairsid.data.events import Requests
from fairsid.model.exact import dense_and_lift, exact_batch_size
from fairsid.model.network import GenerativeModel
from fairsid.model.policy import Weights
from fairsid.model.ranking import batches
from fairsid.model.scorer import Scorer
from fairsid.training.tuning import Tuning

# Every item is scored for each request, so a larger catalogue gets fewer.
MIN_REQUESTS, MAX_REQUESTS, MAX_PAIRS = 1000, 6000, 5 * 10**8
CANDIDATES, ITERATIONS = 512, 60
# The prior: each signal's weight is this far from its default, give or take.
DEVIATIONS = {"ids": 0.5, "dense": 0.5, "similar": 3.0, "own": 5.0, "new_taste": 3.0}
MIN_ID_WEIGHT = 0.1  # A smaller one changes few lists, and 0 skips the ID head.


def fit_weights(model: GenerativeModel, tuning: Tuning) -> Weights:
    """Maximise the likelihood of the targets under a softmax of the score over the catalogue.

    Where the model has learnt little, weight moves to best sellers, buy-again and similar text.
    """
    (scorer, requests), samples = tuning.prepared(model), []
    requests = requests.sample(min(MAX_REQUESTS, max(MIN_REQUESTS, MAX_PAIRS // len(model.items))))
    for rows, activity in tuning.dataset.periods(requests.time):
        then = scorer.as_of(activity)
        for batch in batches(np.ones(len(rows)), exact_batch_size(scorer)):
            samples.append(_sample(then, requests[rows[batch]]))
    signals, corrections, labels = map(torch.cat, zip(*samples, strict=True))

    defaults = Weights().model_dump()
    start = signals.new_tensor(list(defaults.values()))
    deviations = signals.new_tensor([DEVIATIONS.get(name, 1.0) for name in defaults])
    shift = torch.zeros_like(start, requires_grad=True)

    def misfit() -> Tensor:
        scores = signals @ (start + shift * deviations)
        return (scores + corrections).logsumexp(1) @ labels.sum(1) - (scores * labels).sum()

    minimise(misfit, [shift], ITERATIONS)
    found = dict(zip(defaults, (start + shift * deviations).tolist(), strict=True))
    if found["ids"] < MIN_ID_WEIGHT:  # The dense logit is a part of that signal.
        found |= {"ids": 0, "dense": found["dense"] + found["ids"]}
    return Weights(**found)


@torch.no_grad()
def _sample(scorer: Scorer, requests: Requests) -> tuple[Tensor, Tensor, Tensor]:
    """Signals [requests, candidates, signals], -log of the chance of being drawn, and labels.

    Priority sampling: the likely items are always drawn, and the rest stand in for their kind.
    """
    query = scorer.query(requests.histories)
    dense, lift = dense_and_lift(scorer, query)
    log_probs = dense + lift
    labels = torch.zeros_like(log_probs)
    labels[requests.targets.pairs()] = 1
    barred = scorer.priors.isinf().repeat(len(query), 1)
    barred |= scorer.unseen  # These get a bonus of their own.
    if scorer.policy.exclude_seen:
        barred[requests.histories.pairs()] = True
    labels[barred] = 0
    priority = log_probs.exp() + scorer.fallback.exp() + 1 / log_probs.shape[1]
    priority[requests.histories.pairs()] += 8 / CANDIDATES
    priority[query.together.rows, query.together.items] += 1 / CANDIDATES
    priority = priority.masked_fill(labels > 0, torch.inf)

    drawn = min(CANDIDATES, priority.shape[1])
    keys = pad(priority / (1 - torch.rand_like(priority)), (0, 1))
    keys, items = keys.topk(drawn + 1)
    items = items[:, :drawn]
    corrections = (keys[:, drawn:] / priority.gather(1, items)).nan_to_num(1).clamp(min=1).log()
    corrections[barred.gather(1, items)] = -1e4

    rows = torch.arange(len(items), device=items.device).repeat_interleave(drawn)
    flat = items.flatten()
    signals = {name: values[flat] for name, values in scorer.item_signals.items()}
    signals |= scorer.signals(query, rows, flat) | {"ids": log_probs[rows, flat]}
    stacked = torch.stack([signals[name] for name in Weights.model_fields], 1)
    labels = labels.gather(1, items)
    return stacked.view(len(items), drawn, -1), corrections, normalize(labels, p=1)
