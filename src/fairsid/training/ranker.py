"""Fit the ranker to examples, or go on from an earlier one."""

import logging
import math
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus
from torch.optim.swa_utils import get_ema_multi_avg_fn

from fairsid.hardware import mixed_precision, upload
from fairsid.model.pairs import row_log_softmax
from fairsid.ragged import Array, Ragged
from fairsid.ranking.ranker import Ranker, RankerShape
from fairsid.training.examples import Examples

WIDTHS = [128, 64]
REQUESTS_PER_STEP, RATE, DECAY = 64, 3e-3, 0.3
MAX_STEPS, STEPS_PER_CHECK, PATIENCE = 4000, 50, 8
AVERAGED_STEPS = 100
POINTWISE = 0.3  # The share of the loss that makes logits comparable between requests.
SAMPLED_PAIRS = 200_000
# Weights on scaled features, at which training starts. On a thin log it ends near them.
START = {
    "demand.recent": 0.5,
    "together.next_fast": 0.3,
    "together.shared_slow": 0.3,
    "generator.log_prob": 0.3,
    "text.latest": 0.2,
}

logger = logging.getLogger(__name__)


class Batch(NamedTuple):
    scaled: Tensor  # [pairs, features]
    has_history: Tensor  # [pairs]
    rows: Tensor  # [pairs]
    hits: Tensor  # The pairs that are targets.
    gains: Tensor  # [requests]


def fit_ranker(
    training: Examples, held_out: Examples, earlier: Ranker | None, device: torch.device
) -> Ranker:
    """The running average of the weights, at its lowest loss on the held-out examples.

    The start is a candidate too, so examples that teach nothing change nothing.
    """
    ranker = _new_ranker(training).to(device) if earlier is None else to_go_on_from(earlier)
    ranker.requires_grad_()
    horizon = max(ranker.shape.horizon, training.horizon, held_out.horizon)
    ranker.shape = ranker.shape.model_copy(update={"horizon": horizon})
    learning, judging = _Batches(training, ranker), _Batches(held_out, ranker)
    checks = [
        judging[rows] for rows in np.array_split(np.arange(len(held_out)), len(held_out) // 256 + 1)
    ]
    average, update = deepcopy(ranker), get_ema_multi_avg_fn(1 - 1 / AVERAGED_STEPS)
    decayed = [
        its
        for its in ranker.parameters()
        if its is not ranker.linear and its.dim() == 2 and its is not ranker.bias
    ]
    others = [its for its in ranker.parameters() if not any(its is other for other in decayed)]
    groups = [{"params": decayed, "weight_decay": DECAY}, {"params": others, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, RATE if earlier is None else RATE / 2, fused=True)

    @torch.no_grad()
    def judge() -> float:
        return sum(float(_loss(average, batch)) for batch in checks) / max(1, len(held_out))

    best, lowest, best_step = deepcopy(average.state_dict()), judge(), 0
    random = np.random.default_rng(int(torch.randint(2**31, ())))
    per_check = min(STEPS_PER_CHECK, max(10, len(training) // REQUESTS_PER_STEP))
    for step in range(1, MAX_STEPS + 1):
        rows = random.integers(len(training), size=REQUESTS_PER_STEP)
        _loss(ranker, learning[rows]).div(REQUESTS_PER_STEP).backward()
        optimizer.step()
        optimizer.zero_grad()
        update(list(average.parameters()), list(ranker.parameters()), 0)
        if step % per_check == 0:
            if (loss := judge()) < lowest:
                best, lowest, best_step = deepcopy(average.state_dict()), loss, step
            if step - best_step >= PATIENCE * per_check:
                break
    logger.info(
        "The ranker took %d steps on %d requests. Held-out loss: %.4f.",
        best_step,
        len(training),
        lowest,
    )
    average.load_state_dict(best)
    return average.requires_grad_(False)


def _loss(ranker: Ranker, batch: Batch) -> Tensor:
    """A softmax over each request's candidates, and a logistic loss on each candidate."""
    with mixed_precision(batch.rows.device):
        logits = ranker(batch.scaled, batch.has_history)[:, 0]
    gains = batch.gains.index_select(0, batch.rows)
    log_shares = row_log_softmax(logits, batch.rows, len(batch.gains))
    found = gains[batch.hits] @ torch.lerp(log_shares[batch.hits], logits[batch.hits], POINTWISE)
    return POINTWISE * gains @ softplus(logits) - found


class _Batches:
    def __init__(self, examples: Examples, ranker: Ranker) -> None:
        self.examples, self.device = examples, ranker.mean.device
        self.pairs = Ragged.from_lengths(examples.labels, examples.sizes)
        columns = [[*examples.names, name].index(name) for name in ranker.shape.features]
        self.scaled = torch.empty(
            len(examples.labels), len(columns), dtype=torch.bfloat16, device=self.device
        )
        chunks = torch.from_numpy(examples.features).split(2**14)
        for target, chunk in zip(self.scaled.split(2**14), chunks, strict=True):
            padded = torch.nn.functional.pad(chunk, (0, 1), value=math.nan)
            target.copy_(ranker.scaled(padded[:, columns].to(self.device).float()))
        self.dtype = torch.bfloat16 if mixed_precision(self.device)._enabled else torch.float32

    def __getitem__(self, requests: Array) -> Batch:
        at, its = self.pairs[requests].indices(), self.examples
        rows = np.arange(len(requests)).repeat(its.sizes[requests])
        arrays = (
            at,
            its.has_history[requests][rows],
            rows,
            its.labels[at].nonzero()[0],
            its.gains[requests],
        )
        places, *rest = (upload(torch.from_numpy(array), self.device) for array in arrays)
        return Batch(self.scaled.index_select(0, places).to(self.dtype), *rest)


def to_go_on_from(earlier: Ranker) -> Ranker:
    """Without what impressions added, which is fitted again."""
    names = [name for name in earlier.shape.features if not name.startswith("appeal.")]
    return earlier.reshaped(names, 1, 1).requires_grad_(False)


@torch.no_grad()
def _new_ranker(examples: Examples) -> Ranker:
    sample = examples.features[:: len(examples.labels) // SAMPLED_PAIRS + 1].astype("f")
    sample = np.concatenate([sample, examples.features[examples.labels].astype("f")])
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    varies = low < high
    names, sample = np.array(examples.names)[varies].tolist(), sample[:, varies]
    ranker = Ranker(RankerShape(features=names, widths=WIDTHS))
    # A rare flag would otherwise be scaled to hundreds.
    deviations = np.maximum(np.nanstd(sample, 0), (high - low)[varies] / 10)
    fitted = low[varies], high[varies], np.nanmean(sample, 0), 1 / deviations
    for buffer, values in zip(
        (ranker.low, ranker.high, ranker.mean, ranker.scale), fitted, strict=True
    ):
        buffer.copy_(torch.from_numpy(values))
    ranker.linear[:] = torch.tensor([START.get(name, 0.0) for name in names]).view(-1, 1, 1)
    ranker.bias[:] = math.log((examples.labels.sum() + 1) / len(examples.labels)) - 1
    return ranker
