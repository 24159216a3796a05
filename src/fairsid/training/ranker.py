"""Fit the ranker to examples, or go on from an earlier one."""

import logging
import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, softplus
from torch.optim.swa_utils import get_ema_multi_avg_fn

from fairsid.hardware import has_bf16, mixed_precision, padded_rows, upload
from fairsid.model.pairs import row_log_softmax
from fairsid.progress import track
from fairsid.ragged import Array, Ragged
from fairsid.ranking.lists import batches
from fairsid.ranking.ranker import Ranker, RankerShape
from fairsid.ranking.threads import in_threads
from fairsid.training.examples import Examples

WIDTHS = [64, 32]
# The ranker is the mean of one network for each of these. The newest examples are drawn e to that
# power times as often as the oldest, since some logs change fast and others repeat themselves.
RECENCIES = (0, 2, 4)
REQUESTS_PER_STEP, RATE, DECAY = 32, 3e-3, 0.3
# Held-out users choose among the same items, so their loss does not show it when a network starts
# to learn this week's offers by heart. A limit on the epochs does.
EPOCHS, MIN_STEPS = 4, 500
STEPS_PER_CHECK, PATIENCE, AVERAGED_STEPS = 100, 3, 100
POINTWISE = 0.1  # The share of the loss that makes logits comparable between requests.
# A step takes a request's targets and about so many other candidates. They are drawn by their share
# of a pilot's softmax, but for this part, which is drawn evenly.
PILOT_STEPS, DRAWN, EVENLY = 100, 64, 0.25
SAMPLED_PAIRS, REQUESTS_PER_CHECK = 200_000, 64
# Weights on scaled features, at which training starts. On a thin log it ends near them.
START = {
    "demand.recent": 0.5,
    "cooccurrence.next_fast": 0.3,
    "cooccurrence.shared_slow": 0.3,
    "generator.log_prob": 0.3,
    "text.latest": 0.2,
}

logger = logging.getLogger(__name__)


class Batch(NamedTuple):
    scaled: Tensor  # [pairs, features]
    has_history: Tensor  # [pairs]
    rows: Tensor  # [pairs]
    stands_for: Tensor  # [pairs] how many candidates, itself included.
    hits: Tensor  # The pairs that are targets.
    labels: Tensor  # [hits]
    gains: Tensor  # [requests]


def fit_ranker(
    training: Examples,
    held_out: Examples,
    earlier: Ranker | None,
    most_steps: int,
    device: torch.device,
) -> Ranker:
    start = _new_ranker(training).to(device) if earlier is None else to_go_on_from(earlier)
    horizon = max(start.shape.horizon, training.horizon, held_out.horizon)
    start.shape = start.shape.model_copy(update={"horizon": horizon})
    learning, judging = _Batches(training, start), _Batches(held_out, start)
    logger.info("The ranker learns from %d requests.", len(training))
    steps = min(most_steps, max(MIN_STEPS, EPOCHS * len(training) // REQUESTS_PER_STEP))

    def job(recency: float, rate: float, steps: int) -> Callable[[], Ranker]:
        """Its random numbers are settled now, so jobs may run in any order."""
        random = np.random.default_rng(int(torch.randint(2**31, ())))
        return partial(_fit, deepcopy(start), learning, judging, recency, rate, steps, random)

    pilot = start if earlier else job(0, RATE, min(steps, PILOT_STEPS))()
    learning.draw_by(pilot)
    judging.draw_by(pilot)
    if earlier:
        return job(0, RATE / 4, steps)()
    jobs = []
    for recency in RECENCIES:
        for layer in start.hidden:
            layer.reset_parameters()  # type: ignore[operator]
        jobs.append(job(recency, RATE, steps))
    # A step is too small to keep two threads busy, so each network gets its own.
    members = in_threads(call, jobs, device.type == "cpu")
    shown = zip(track(jobs, "Training the ranker"), members, strict=True)
    return Ranker.mean_of([member for _, member in shown])


def _fit(
    ranker: Ranker,
    learning: "_Batches",
    judging: "_Batches",
    recency: float,
    rate: float,
    steps: int,
    random: np.random.Generator,
) -> Ranker:
    """The running average of the weights, at its lowest loss on the held-out examples.

    The start is a candidate too, so examples that teach nothing change nothing.
    """
    average, update = (
        deepcopy(ranker).requires_grad_(False),
        get_ema_multi_avg_fn(1 - 1 / min(AVERAGED_STEPS, 1 + steps // 4)),
    )
    ranker.requires_grad_()
    network = {"params": [*ranker.hidden.parameters(), ranker.last], "weight_decay": DECAY}
    linear = {"params": [ranker.linear, ranker.bias], "weight_decay": 0}
    optimizer = torch.optim.AdamW([network, linear], rate, fused=True)
    checks = list(judging.in_order())
    averaged, trained = list(average.parameters()), list(ranker.parameters())

    def judge() -> float:
        return float(sum(_loss(average, batch) for batch in checks))

    times = learning.examples.snapshots
    odds = np.exp(recency * np.sort(times).searchsorted(times) / len(times))
    draws = random.choice(len(times), (steps, REQUESTS_PER_STEP), p=odds / odds.sum())
    per_check = min(STEPS_PER_CHECK, max(50, len(times) // REQUESTS_PER_STEP))
    best, lowest, best_step = deepcopy(average), judge(), 0
    for step, rows in enumerate(draws, 1):
        _loss(ranker, learning.drawn(rows, random.random())).backward()
        optimizer.step()
        optimizer.zero_grad()
        update(averaged, trained, 0)
        if step % per_check == 0 or step == steps:
            if (loss := judge()) < lowest:
                best, lowest, best_step = deepcopy(average), loss, step
            if step - best_step >= PATIENCE * per_check:
                break
    return best


def _loss(ranker: Ranker, batch: Batch) -> Tensor:
    """A softmax over each request's candidates, and a logistic loss on each candidate."""
    logits, gains = _logits(ranker, batch), batch.gains.index_select(0, batch.rows)
    log_shares = row_log_softmax(logits + batch.stands_for.log(), batch.rows, len(batch.gains))
    found = (gains[batch.hits] * batch.labels) @ torch.lerp(
        log_shares[batch.hits], logits[batch.hits], POINTWISE
    )
    return POINTWISE * (gains * batch.stands_for) @ softplus(logits) - found


def _logits(ranker: Ranker, batch: Batch) -> Tensor:
    rows = padded_rows(len(batch.rows), batch.rows.device)
    with mixed_precision(rows.device):
        logits = ranker(batch.scaled.index_select(0, rows), batch.has_history[rows])
    return logits[: len(batch.rows), 0]


class _Batches:
    def __init__(self, examples: Examples, ranker: Ranker) -> None:
        self.examples, self.device = examples, ranker.mean.device
        self.chances = Ragged.from_lengths(np.ones(len(examples.labels), "f"), examples.sizes)
        columns = [[*examples.names, name].index(name) for name in ranker.shape.features]
        self.scaled = torch.empty(
            len(examples.labels), len(columns), dtype=torch.bfloat16, device=self.device
        )
        chunks = torch.from_numpy(examples.features).split(2**14)
        for target, chunk in zip(self.scaled.split(2**14), chunks, strict=True):
            padded = pad(chunk, (0, 1), value=math.nan)
            target.copy_(ranker.scaled(padded[:, columns].to(self.device).float()))
        self.dtype = torch.bfloat16 if has_bf16(self.device) else torch.float32

    def drawn(self, requests: Array, start: float) -> Batch:
        """A candidate that is drawn stands for those like it, so each request's sums stay.

        Draws lie at even steps from `start` along the chances, which is less noisy than one each.
        """
        examples, (rows, chances) = self.examples, self.chances[requests].pairs()
        passed = np.floor(start + chances.cumsum(dtype=float))
        kept = np.flatnonzero((chances == 1) | (np.diff(passed, prepend=0) > 0))
        at, rows = self.chances[requests].indices()[kept], rows[kept]
        hits, has_history = examples.labels[at].nonzero()[0], examples.has_history[requests][rows]
        of_pairs = at, has_history, rows, 1 / chances[kept]
        arrays = *of_pairs, hits, examples.labels[at[hits]], examples.gains[requests]
        places, *rest = (upload(torch.from_numpy(array), self.device) for array in arrays)
        return Batch(self.scaled.index_select(0, places).to(self.dtype), *rest)

    def in_order(self) -> Iterator[Batch]:
        checks = batches(np.arange(len(self.examples)), REQUESTS_PER_CHECK)
        return (self.drawn(requests, 0.5) for requests in checks)

    def draw_by(self, pilot: Ranker) -> None:
        """Until then, every candidate is drawn."""
        log_shares = [
            row_log_softmax(_logits(pilot, batch), batch.rows, len(batch.gains))
            for batch in self.in_order()
        ]
        shares, sizes = torch.cat(log_shares).exp().cpu().numpy(), self.examples.sizes.astype("f")
        sizes = sizes.repeat(self.examples.sizes)
        chances = (DRAWN * ((1 - EVENLY) * shares + EVENLY / sizes)).clip(max=1)
        self.chances.values[:] = np.where((self.examples.labels > 0) | (sizes <= DRAWN), 1, chances)


def to_go_on_from(earlier: Ranker) -> Ranker:
    """Without what impressions added, which is fitted again."""
    names = [name for name in earlier.shape.features if not name.startswith("appeal.")]
    return earlier.reshaped(names, 1, 1).requires_grad_(False)


@torch.no_grad()
def _new_ranker(examples: Examples) -> Ranker:
    sample = examples.features[:: len(examples.labels) // SAMPLED_PAIRS + 1].astype("f")
    sample = np.concatenate([sample, examples.features[examples.labels > 0].astype("f")])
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
