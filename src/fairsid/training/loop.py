"""The training loop that both stages share."""

import logging
import math
from collections.abc import Callable
from copy import deepcopy

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize, pad
from torch.optim.swa_utils import get_ema_multi_avg_fn

from fairsid.data.events import Events
from fairsid.errors import FairsidError
from fairsid.hardware import mixed_precision
from fairsid.model.frequency import Correction
from fairsid.model.network import GenerativeModel
from fairsid.progress import track
from fairsid.settings import Settings
from fairsid.training.batches import Batch, PackedSequences
from fairsid.training.losses import dense_loss, sibling_loss, token_loss

STEPS_PER_EPOCH = 64
MIN_BATCH, MAX_BATCH = 128, 2048
WARM_UP_STEPS = 30
AVERAGED_EPOCHS = 2

logger = logging.getLogger(__name__)


class TrainSettings(Settings):
    max_epochs: int = Field(40, ge=1, description="Stage one stops here at the latest.")
    patience: int = Field(
        5, ge=1, description="A stage stops after this many epochs with no better validation NDCG."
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


def fit(
    model: GenerativeModel,
    events: Events,
    settings: TrainSettings,
    quality: Callable[[GenerativeModel], float],
    penalty: Callable[[], Tensor] | None = None,
    correction: Correction | None = None,
) -> GenerativeModel:
    """Train the parameters that require gradients, and return their best running average.

    The model as it came is a candidate too, so a stage that only does harm changes nothing.
    A correction is added to the logits in the loss, so that the model learns to leave it out.
    """
    sequences = PackedSequences(events, model.settings.history)
    size = settings.batch_size or _batch_size(sequences.targets)
    steps = math.ceil(sequences.targets / size)
    average = deepcopy(model).eval()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    averaged = [parameter for parameter in average.parameters() if parameter.requires_grad]
    update_average = get_ema_multi_avg_fn(1 - 1 / (AVERAGED_EPOCHS * steps))
    optimizer = torch.optim.AdamW(
        trained, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    warm_up = torch.optim.lr_scheduler.LinearLR(optimizer, 0.03, total_iters=WARM_UP_STEPS)

    objective = Objective(model, settings, correction or Correction())

    best, best_epoch, best_weights = quality(average), 0, deepcopy(average.state_dict())
    model.train()
    for epoch in range(1, settings.max_epochs + 1):
        total = torch.zeros((), device=model.device)
        for batch in track(list(sequences.epoch(size, model.device)), f"Epoch {epoch}"):
            loss = objective(batch)
            optimizer.zero_grad()
            (loss + penalty() if penalty else loss).backward()
            optimizer.step()
            warm_up.step()
            update_average(averaged, trained, 0)
            total += loss.detach() / steps
        if not total.isfinite():
            raise FairsidError(f"Training diverged in epoch {epoch}. Lower the learning rate.")
        current = quality(average)
        logger.info("Epoch %d: loss %.3f, validation NDCG %.4f", epoch, total, current)
        if current > best:
            best, best_epoch, best_weights = current, epoch, deepcopy(average.state_dict())
        elif epoch - best_epoch >= settings.patience:
            break
    logger.info("Kept the weights of epoch %d.", best_epoch)
    average.load_state_dict(best_weights)
    return average


class Objective:
    def __init__(
        self, model: GenerativeModel, settings: TrainSettings, correction: Correction
    ) -> None:
        self.model, self.settings = model, settings
        self.token_offsets = correction.token_offsets(model)
        counts = model.items.counts
        self.item_offsets = correction.of_items(counts, counts) if correction.strength else None

    def __call__(self, batch: Batch) -> Tensor:
        model, settings = self.model, self.settings
        sampled = torch.randperm(len(model.items), device=model.device)[: settings.negatives]
        # Only the items that this step names are embedded.
        needed = batch.inputs, batch.targets, sampled
        places, slots = model.tree.place[torch.cat(needed)].unique(return_inverse=True)
        inputs, targets, negatives = slots.split(list(map(len, needed)))
        items = model.tree.order[places]
        with mixed_precision(model.device):
            table = model.item_table(items, settings.item_dropout)
            states = model.backbone(table.index_select(0, inputs), batch.positions)
            queries, units = model.dense_queries(states), normalize(table)
            if self.item_offsets is not None:  # As one more dimension of the dot product.
                queries = pad(queries, (0, 1), value=1)
                units = torch.cat([units, self.item_offsets[items, None]], 1)
            return (
                token_loss(model, states, batch.targets, self.token_offsets)
                + sibling_loss(queries, units, targets, model.tree.levels[-1].node_of[items])
                + dense_loss(queries, units, targets, negatives, batch.positions)
            )


def _batch_size(targets: int) -> int:
    return min(MAX_BATCH, max(MIN_BATCH, 2 ** round(math.log2(targets / STEPS_PER_EPOCH))))
