"""Tensors with a JSON description, in one safetensors file. Nothing is ever pickled."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

Stored = tuple[dict[str, Tensor], dict[str, Any]]  # Tensors and their description.


def save_tensors(path: Path, tensors: Mapping[str, Tensor], **facts: Any) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    # One metadata key, since safetensors writes several in random order and files are hashed.
    try:
        path.touch()
        mode = path.stat().st_mode
        save_file(plain, path, metadata={"facts": json.dumps(facts, sort_keys=True)})
        path.chmod(mode)  # The library makes a file that only its owner can read.
    except SafetensorError as error:
        raise OSError(f"{path} could not be written: {error}") from None


def load_tensors(path: Path) -> Stored:
    """The tensors are mapped into memory, and read from the file as they are used."""
    with safe_open(path, framework="pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, json.loads(file.metadata()["facts"])


def known_rows(table: Tensor, known: Tensor) -> Tensor:
    """The table's rows in another order, with zeros where `known` is -1."""
    rows = table.detach()[known]
    rows[known < 0] = 0
    return rows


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
