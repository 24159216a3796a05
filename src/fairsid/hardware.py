"""Where tensors live, and in what precision and order the work is done."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch

from fairsid.errors import InputError

DeviceName = Literal["auto", "cpu", "cuda"]
CPU = torch.device("cpu")


def pick_device(name: DeviceName) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError('device is "cuda", but torch finds no GPU. Set it to "auto" or "cpu".')
    return torch.device(name)


def mixed_precision(device: torch.device) -> torch.autocast:
    """bf16 where the processor has instructions for it. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16 if native else None, enabled=native)


@contextmanager
def reproducible(seed: int) -> Iterator[None]:
    """Seed torch and fix its order of summation, then restore the caller's state."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    strict = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            torch.manual_seed(seed)
            yield
    finally:
        torch.use_deterministic_algorithms(strict, warn_only=warn_only)
