"""Refuse a job that cannot fit in memory before it starts.

The estimates are on the low side of what `benchmarks/scaling.py` measures, so that a job that
fits is never refused.
"""

from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from fairsid.data.dataset import Dataset
from fairsid.errors import InputError
from fairsid.hardware import pick_device
from fairsid.model.network import ModelSettings
from fairsid.pretrained import loading
from fairsid.tokenizer.fitting import FINE, codebook_size
from fairsid.training.generator.kinds import kind_for
from fairsid.training.generator.loop import batch_size_for
from fairsid.workspace.settings import PipelineSettings

FLOAT = 4
BYTES_PER_BRANCH = 24  # A child and an offset for each prefix and token, in two copies.
BYTES_PER_EVENT, BYTES_PER_REQUEST = 250, 20_000
# A trained number is held with two moments, its best value and two copies for scoring.
COPIES_IN_TRAINING = 6
WEIGHTS_PER_LAYER, ACTIVATIONS_PER_LAYER = 10, 16  # In units of width squared, and of width.
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Need:
    size: float
    what: str
    remedy: str
    on_device: bool = True


def check_memory(dataset: Dataset, settings: PipelineSettings) -> None:
    needs, processes = _needs(dataset, settings), settings.launch.processes
    device = pick_device(settings.device)
    shared = ", or lower launch.processes" if processes > 1 else ""
    if device.type == "cuda":
        room = torch.cuda.get_device_properties(device).total_memory
        _refuse_if_over([need for need in needs if need.on_device], 1, room, "the GPU", "")
        needs = [need for need in needs if not need.on_device]
    _refuse_if_over(needs, processes, _machine_memory(), "this machine", shared)


def _needs(dataset: Dataset, settings: PipelineSettings) -> list[Need]:
    model, train, items = settings.model, settings.train, len(dataset.items)
    layers, width = _backbone_shape(model)
    kind = kind_for(settings.recipe)
    targets = train.batch_size or batch_size_for(len(dataset.events.training), kind)
    piece = min(targets, len(dataset.events)) / train.accumulation
    piece /= settings.launch.processes * settings.launch.machines
    kept = 1 if train.gradient_checkpointing else layers
    negatives = min(train.negatives, items)
    own = [
        Need(
            min(settings.rank.requests, len(dataset.events) // 4) * BYTES_PER_REQUEST,
            "the ranker's examples",
            "Lower rank.requests",
            on_device=False,
        ),
        Need(
            items * model.width * FLOAT * COPIES_IN_TRAINING, "item embeddings", "Lower model.width"
        ),
    ]
    if kind.stands_alone:
        trained, levels = dataset.facts.trained_items, settings.tokenize.levels
        tokens = settings.tokenize.codewords or codebook_size(trained, *FINE)
        # About half of the items have a prefix to themselves once there are enough to go round.
        prefixes = sum(min(tokens**depth, trained / 2) for depth in range(levels))
        remedy = "Lower tokenize.codewords, or use recipe=default"
        own = [Need(prefixes * tokens * BYTES_PER_BRANCH, "the trie of whole IDs", remedy)]
        piece, negatives = piece * levels, tokens
    return [
        *own,
        Need(
            len(dataset.events) * BYTES_PER_EVENT,
            "the log",
            "Point data.events at fewer events, or narrow data.event_types",
            on_device=False,
        ),
        Need(
            layers * WEIGHTS_PER_LAYER * width**2 * FLOAT * (2 if model.backbone else 6),
            "the backbone",
            "Choose a smaller model.backbone"
            if model.backbone
            else "Lower model.width or model.layers",
        ),
        Need(
            piece * (kept * ACTIVATIONS_PER_LAYER * width + negatives) * FLOAT,
            "a step's activations",
            "Raise train.accumulation, or set train.gradient_checkpointing=true",
        ),
    ]


def _backbone_shape(model: ModelSettings) -> tuple[int, int]:
    if not model.backbone:
        return model.layers, model.width
    with loading(model.backbone, "model.backbone") as transformers:
        config = transformers.AutoConfig.from_pretrained(model.backbone, trust_remote_code=False)
    return config.get_text_config().num_hidden_layers, config.get_text_config().hidden_size


def _refuse_if_over(needs: list[Need], copies: int, room: int, place: str, also: str) -> None:
    total, largest = copies * sum(need.size for need in needs), max(needs, key=lambda n: n.size)
    if total > room:
        raise InputError(
            f"Training needs at least {total / 1e9:,.1f} GB, mostly for {largest.what}, and "
            f"{place} has {room / 1e9:,.1f} GB.\n{largest.remedy}{also}."
        )


def _machine_memory() -> int:
    limits = (Path(name).read_text().strip() for name in CONTAINER_LIMITS if Path(name).exists())
    return min(
        [psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdigit())]
    )
