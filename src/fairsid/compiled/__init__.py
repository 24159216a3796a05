"""Loops that Numba compiles on their first call, and keeps on disk.

A kernel checks no index, and lets other threads run.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast
from zlib import crc32

import numpy as np
from llvmlite.binding import get_host_cpu_features
from numba import njit
from numpy.typing import DTypeLike

from fairsid.ragged import Array

HAS_WIDE_VECTORS = bool(get_host_cpu_features().get("avx512f"))
_SOURCES = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
# Numba watches only a kernel's own file, and would keep what it took from an older one of these.
STAMP = crc32(
    b"".join(text for text in _SOURCES if b"numba" in text or b"@kernel" in text), HAS_WIDE_VECTORS
)
# Sums may be taken in any order, which lets them be vectorised. NaN stays NaN.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
OPTIONS |= {"nogil": True, "no_cfunc_wrapper": True}


def kernel[F: Callable[..., Any]](function: F) -> F:
    function.__qualname__ += f"_{STAMP:x}"  # It names the files of the cache.
    try:
        return cast(F, njit(function, cache=True, **OPTIONS))
    except RuntimeError:  # No folder can be written, as in a read-only container.
        return cast(F, njit(function, **OPTIONS))


def fixed(array: Array, dtype: DTypeLike) -> Array:
    """A read-only view, so that a mapped table and a computed one need the same compiled code."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
