"""Where tensors live, and in what precision and order the work is done."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import get_args
from zlib import crc32

import torch
import torch.utils.deterministic

from fairsid.errors import InputError
from fairsid.settings import DeviceName

CPU = torch.device("cpu")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


def pick_device(name: DeviceName) -> torch.device:
    if name not in get_args(DeviceName):
        raise InputError(f'There is no device "{name}". Choose auto, cpu or cuda.')
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError('device is "cuda", but torch finds no GPU. Set it to "auto" or "cpu".')
    return torch.device(name)


def has_bf16(device: torch.device) -> bool:
    """Whether the processor has instructions for it. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return _cpu_has_bf16()


@cache
def _cpu_has_bf16() -> bool:
    facts = Path("/proc/cpuinfo")
    return facts.exists() and "avx512_bf16" in facts.read_text()


def batch_scale(device: torch.device) -> int:
    """A CPU's batches fit its cache. A GPU needs larger ones to be kept busy."""
    return 8 if device.type == "cuda" else 1


def reuse_freed_memory() -> None:
    """glibc would hand back a step's memory to the system, and fault it in again for the next."""
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(M_MMAP_THRESHOLD, 2**25)  # Where its own rule ends up.
        set_option(M_TRIM_THRESHOLD, 2**28)


def upload(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """From the CPU, without waiting for the work that the device has queued."""
    return tensor.to(device, non_blocking=True)


def padded_rows(count: int, device: torch.device) -> torch.Tensor:
    """Indices of so many rows, the last repeated to a round number.

    A CPU compiles a bf16 product anew for each shape, which takes longer than the product.
    """
    return torch.arange(count + -count % 128, device=device).clamp_(max=count - 1)


def reseed(device: torch.device, *numbers: int) -> None:
    """Cheap enough for every step, which `torch.manual_seed` is not."""
    seed = crc32(repr(numbers).encode())
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def mixed_precision(device: torch.device) -> torch.autocast:
    native = has_bf16(device)
    return torch.autocast(device.type, torch.bfloat16 if native else None, enabled=native)


@contextmanager
def reproducible(seed: int) -> Iterator[None]:
    """Seed torch and fix its order of summation, then restore the caller's state."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    # The public setters take over a second to import a compiler, which nothing here uses.
    mode, options = torch.get_deterministic_debug_mode(), torch.utils.deterministic
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    fills, options.fill_uninitialized_memory = options.fill_uninitialized_memory, False  # type: ignore[attr-defined]
    # A GPU is counted even if its driver is too old to start it.
    gpus = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    try:
        with torch.random.fork_rng(range(gpus)):
            torch.manual_seed(seed)
            yield
    finally:
        torch._C._set_deterministic_algorithms(mode > 0, warn_only=mode == 1)
        options.fill_uninitialized_memory = fills  # type: ignore[attr-defined]
