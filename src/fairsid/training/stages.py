"""The stages of training. Each trains on items that have events, and returns the whole catalogue.

An item that could never be a right answer would otherwise only ever be learnt as a wrong one.
"""

from pathlib import Path

from pydantic import Field

from fairsid.data.events import Events
from fairsid.model.frequency import Correction
from fairsid.model.network import GenerativeModel
from fairsid.settings import Settings
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.training.adapters import add_adapters, merge_adapters
from fairsid.training.loop import TrainSettings, fit
from fairsid.training.losses import TreeRegularizer
from fairsid.training.tuning import Tuning


class FinetuneSettings(Settings):
    max_epochs: int = Field(3, ge=0, description="Stage two stops here at the latest.")
    learning_rate: float = Field(1e-3, gt=0, description="AdamW's learning rate in stage two.")
    lora_rank: int = Field(8, ge=1, description="Rank of the LoRA adapters in stage two.")
    lora_alpha: int = Field(16, ge=1, description="LoRA's scale is this over the rank.")
    tree_weight: float = Field(0.2, ge=0, description="Weight of CRAB's tree regularizer.")


def train(
    model: GenerativeModel,
    items: CodedItems,
    events: Events,
    tuning: Tuning,
    settings: TrainSettings,
    correction: Correction | None = None,
    checkpoint: Path | None = None,
) -> GenerativeModel:
    """Stage one. model: new or warm, for those of `items` that have training events."""
    quality = tuning.judge(items, correction)
    if not (rank := model.settings.backbone and model.settings.lora_rank):
        return fit(model, events, settings, quality, None, correction, checkpoint).for_items(items)
    model.backbone.network.requires_grad_(False)
    add_adapters(model, rank, 2 * rank)
    tuned = fit(model, events, settings, quality, None, correction, checkpoint)
    return merge_adapters(tuned).for_items(items)


def finetune(
    trained: GenerativeModel,
    items: CodedItems,
    tuning: Tuning,
    first_stage: TrainSettings,
    settings: FinetuneSettings,
    correction: Correction,
    checkpoint: Path | None = None,
) -> GenerativeModel:
    """Stage two: token embeddings, the ID head and LoRA adapters, on the rebalanced IDs."""
    if not settings.max_epochs:
        return trained.for_items(items)
    dataset = tuning.dataset
    model = trained.for_items(items.first(dataset.facts.trained_items))
    model.with_own_backbone().requires_grad_(False)
    model.token_embeddings.requires_grad_()
    model.head.requires_grad_()
    add_adapters(model, settings.lora_rank, settings.lora_alpha)
    regularizer = TreeRegularizer(model.items.codes, items.origins.shape[1])
    changes = settings.model_dump(include={"max_epochs", "learning_rate"})
    tuned = fit(
        model,
        dataset.events.training,
        first_stage.model_copy(update=changes | {"weight_decay": 0}),
        tuning.judge(items, correction),
        lambda: settings.tree_weight * regularizer(model.token_embeddings),
        correction,
        checkpoint,
    )
    return merge_adapters(tuned).for_items(items)
