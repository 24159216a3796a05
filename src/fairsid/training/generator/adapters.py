"""LoRA on the backbone, merged afterwards so that serving needs no peft."""

import warnings
from typing import Any

from fairsid.model.network import GenerativeModel


def add_adapters(model: GenerativeModel, rank: int, alpha: int) -> None:
    """Whatever else was to be trained stays so."""
    from peft import LoraConfig, get_peft_model

    backbone: Any = model.backbone
    trained = [parameter for parameter in backbone.parameters() if parameter.requires_grad]
    adapters = LoraConfig(r=rank, lora_alpha=alpha, target_modules=list(backbone.lora_targets))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft corrects it for each layer.
        model.backbone = get_peft_model(backbone, adapters)
    for parameter in trained:
        parameter.requires_grad_()


def merge_adapters(model: GenerativeModel) -> GenerativeModel:
    model.backbone = model.backbone.merge_and_unload()
    return model
