"""The two stages. Both train on items that have training events, and return the whole catalogue.

An item that could never be a right answer would otherwise only ever be learnt as a wrong one.
"""

from copy import deepcopy
from typing import Any

from pydantic import Field

from fairsid.model.frequency import Correction
from fairsid.model.network import GenerativeModel, ModelSettings
from fairsid.settings import Settings
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.training.loop import TrainSettings, fit
from fairsid.training.losses import TreeRegularizer
from fairsid.training.tuning import Tuning


class FinetuneSettings(Settings):
    max_epochs: int = Field(3, ge=0, description="Stage two stops here at the latest.")
    learning_rate: float = Field(1e-3, gt=0, description="AdamW's learning rate in stage two.")
    lora_rank: int = Field(8, ge=1, description="Rank of the LoRA adapters on attention.")
    lora_alpha: int = Field(16, ge=1, description="LoRA's scale is this over the rank.")
    tree_weight: float = Field(0.2, ge=0, description="Weight of CRAB's tree regularizer.")


def train(
    items: CodedItems, tuning: Tuning, shape: ModelSettings, settings: TrainSettings
) -> GenerativeModel:
    """Stage one: every weight, on the original IDs."""
    dataset = tuning.dataset
    model = GenerativeModel(items.first(dataset.facts.trained_items), shape)

    def quality(candidate: GenerativeModel) -> float:
        return tuning.quality(candidate.for_items(items))

    return fit(model, dataset.events.training, settings, quality).for_items(items)


def finetune(
    trained: GenerativeModel,
    items: CodedItems,
    tuning: Tuning,
    first_stage: TrainSettings,
    settings: FinetuneSettings,
    correction: Correction,
) -> GenerativeModel:
    """Stage two: token embeddings, the ID head and LoRA adapters, on the rebalanced IDs."""
    from peft import LoraConfig, get_peft_model

    dataset = tuning.dataset
    model = trained.for_items(items.first(dataset.facts.trained_items)).requires_grad_(False)
    model.token_embeddings.requires_grad_()
    model.head.requires_grad_()
    adapters = LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        target_modules=list(model.backbone.lora_targets),
    )
    backbone: Any = model.backbone
    model.backbone = get_peft_model(backbone, adapters)  # type: ignore[assignment]

    def merged(candidate: GenerativeModel) -> GenerativeModel:
        """With the adapters folded in, so that serving needs no peft."""
        plain: Any = deepcopy(candidate)
        plain.backbone = plain.backbone.merge_and_unload()
        return plain.for_items(items)

    regularizer = TreeRegularizer(model.items.codes, items.origins.shape[1])
    changes = settings.model_dump(include={"max_epochs", "learning_rate"})
    tuned = fit(
        model,
        dataset.events.training,
        first_stage.model_copy(update=changes | {"weight_decay": 0}),
        # With the correction put back, or the first epoch to learn it would look like a loss.
        quality=lambda candidate: tuning.quality(
            merged(candidate), correction.at(-correction.strength)
        ),
        penalty=lambda: settings.tree_weight * regularizer(model.token_embeddings),
        correction=correction,
    )
    return merged(tuned)
