"""The training loop that all stages share."""

import logging
import math
import time
from collections.abc import Callable
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor

from fairsid.data.events import Events
from fairsid.errors import FairsidError
from fairsid.hardware import mixed_precision, reseed, reuse_freed_memory
from fairsid.model.frequency import Correction
from fairsid.model.network import GenerativeModel
from fairsid.progress import track
from fairsid.settings import Settings
from fairsid.training.generator.batches import Batch, PackedSequences
from fairsid.training.generator.kinds import Kind, kind_of
from fairsid.training.generator.learner import Learner, read_checkpoint
from fairsid.training.generator.workers import Workers, is_local_leader

STEPS_PER_EPOCH = 64
MIN_BATCH, MAX_BATCH = 128, 2048
# The running average reaches back two epochs, or less in a short stage or on a long log.
AVERAGED_EPOCHS, AVERAGED_SHARE, MAX_AVERAGED_STEPS = 2, 0.25, 1000
# A checkpoint is due after this many seconds, or after this many times the last one's own cost.
CHECKPOINT_SECONDS, CHECKPOINT_COST_RATIO = 2, 100

logger = logging.getLogger(__name__)


class TrainSettings(Settings):
    max_epochs: int = Field(40, ge=1, description="Stage one stops here at the latest.")
    patience: int = Field(
        3,
        ge=1,
        description="Stage one stops after this many epochs with no better NDCG.",
    )
    learning_rate: float = Field(3e-3, gt=0, description="AdamW's learning rate in stage one.")
    weight_decay: float = Field(0.1, ge=0, description="AdamW's weight decay in stage one.")
    batch_size: int | None = Field(
        None, ge=1, description="Targets a step. null: from the size of the log, up to 2,048."
    )
    negatives: int = Field(1024, ge=1, description="Sampled negatives in the dense loss.")
    item_dropout: float = Field(
        0.2, ge=0, le=1, description="Chance that a step hides an item's own embedding."
    )
    accumulation: int = Field(
        1, ge=1, description="Each process takes its part of a step in this many pieces."
    )
    gradient_checkpointing: bool = Field(
        False, description="Recompute the backbone's activations, to save memory."
    )


def fit(
    model: GenerativeModel,
    events: Events,
    settings: TrainSettings,
    quality: Callable[[GenerativeModel], float] | None,
    penalty: Callable[[list[Tensor]], Tensor] | None = None,
    correction: Correction | None = None,
    checkpoint: Path | None = None,
    measure: str = "validation NDCG",
) -> GenerativeModel:
    """Train the parameters that require gradients, and return their best running average.

    The model as it came is a candidate too, so a stage that only does harm changes nothing.
    While no `quality` has reached 0, it does not stop early. With none, the last epoch wins.
    Training that is interrupted and resumed from `checkpoint` ends with the same weights as if it
    had not been.
    """
    reuse_freed_memory()
    sequences = PackedSequences(events, model.settings.history)
    size = settings.batch_size or batch_size_for(sequences.targets, kind_of(model))
    steps = math.ceil(sequences.targets / size)
    reach = steps * min(AVERAGED_EPOCHS, AVERAGED_SHARE * settings.max_epochs)
    horizon = math.ceil(min(max(1, reach), MAX_AVERAGED_STEPS))
    learner = Learner(model, settings.learning_rate, settings.weight_decay, horizon)
    step = Step(model, settings, correction or Correction(), penalty)
    workers = step.workers
    if workers.count > 1:
        logger.info("Training in %d processes.", workers.count)

    def judge(epoch: int) -> float:
        found = workers.broadcast(quality(learner.average)) if quality else epoch
        learner.judge(epoch, found)
        return found

    if saved := workers.broadcast(read_checkpoint(checkpoint)):
        learner.restore(*saved)
        logger.info("Resuming from a checkpoint, after %d steps.", learner.progress.steps)
    elif settings.max_epochs:
        judge(0)
    progress, due = learner.progress, time.monotonic() + CHECKPOINT_SECONDS
    model.train()
    for epoch in range(progress.epochs + 1, settings.max_epochs + 1):
        acceptable = (progress.best_quality or 0) >= 0
        if acceptable and progress.epochs - progress.best_epoch >= settings.patience:
            break
        reseed(model.device, step.seed, -epoch)
        batches = sequences.epoch(size)[progress.steps - (epoch - 1) * steps :]
        total = torch.zeros((), device=model.device)
        for batch in track(batches, f"Epoch {epoch}"):
            total += step.backward(batch, progress.steps) / len(batches)
            workers.add_up_gradients(learner.trained)
            learner.step()
            if checkpoint and is_local_leader() and (start := time.monotonic()) > due:
                learner.save(checkpoint)
                cost = time.monotonic() - start
                due = start + max(CHECKPOINT_SECONDS, CHECKPOINT_COST_RATIO * cost)
        if not (total := workers.total(total)).isfinite():
            raise FairsidError(f"Training diverged in epoch {epoch}. Lower the learning rate.")
        found = judge(epoch)
        judged = f", {measure} {found:.4f}" if quality else ""
        logger.info("Epoch %d: loss %.3f%s", epoch, total, judged)
    if quality:
        logger.info("Kept the weights of epoch %d.", progress.best_epoch)
    return learner.best()


class Step:
    """One worker's gradients for a batch. Its random numbers follow from the step's number."""

    def __init__(
        self,
        model: GenerativeModel,
        settings: TrainSettings,
        correction: Correction,
        penalty: Callable[[list[Tensor]], Tensor] | None = None,
    ) -> None:
        self.workers, self.pieces = Workers(model.device), settings.accumulation
        self.objective = kind_of(model).objective(model, correction, settings)
        self.device, self.penalty = model.device, penalty
        self.seed = int(torch.randint(2**31, ()))
        if settings.gradient_checkpointing:
            model.backbone.recompute_activations()

    def backward(self, batch: Batch, number: int) -> Tensor:
        """Returns this worker's part of the loss."""
        workers, losses = self.workers, []
        reseed(self.device, self.seed, number)
        plan, shards = self.objective.plan(batch), batch.shards(workers.count * self.pieces)
        for index in range(workers.index, len(shards), workers.count):
            shard, idle = shards[index], shards[index].start == shards[index].stop
            reseed(self.device, self.seed, number, index)
            with mixed_precision(self.device):
                # An idle worker still needs gradients, all zero, to add to the others'.
                loss, queries = self.objective(plan, slice(1) if idle else shard)
            if idle:
                loss = 0 * loss
            losses.append(loss.detach())
            if self.penalty and not idle:
                loss = loss + self.penalty(queries) * (shard.stop - shard.start) / len(batch)
            loss.backward()
        return torch.stack(losses).sum()


def batch_size_for(targets: int, kind: Kind) -> int:
    usual = min(MAX_BATCH, 2 ** round(math.log2(targets / STEPS_PER_EPOCH)))
    return max(MIN_BATCH, int(usual * kind.batch_share))
