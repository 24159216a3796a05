"""Tensors with a JSON description, in one safetensors file. Nothing is ever pickled."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor


def save_tensors(path: Path, tensors: Mapping[str, Tensor], **facts: Any) -> None:
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    # One metadata key, since safetensors writes several in random order and files are hashed.
    path.write_bytes(save(plain, metadata={"facts": json.dumps(facts, sort_keys=True)}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with safe_open(path, framework="pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, json.loads(file.metadata()["facts"])


@dataclass(frozen=True)
class TensorRecord:
    """A dataclass whose fields are all tensors."""

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to(self, device: torch.device) -> Self:
        return type(self)(**{name: value.to(device) for name, value in self.tensors().items()})

    def save(self, path: Path) -> None:
        save_tensors(path, self.tensors())

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**load_tensors(path)[0])
