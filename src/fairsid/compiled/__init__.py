"""Loops that Numba compiles on their first call, and keeps on disk.

A kernel checks no index, and lets other threads run. It is compiled again only when its own file
changes, so delete `__pycache__` after changing what it uses from another.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import njit
from numpy.typing import DTypeLike

from fairsid.ragged import Array


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Sums may be taken in any order, which lets them be vectorised. NaN stays NaN."""
    return njit(  # type: ignore[return-value]
        function,
        cache=True,
        nogil=True,
        no_cfunc_wrapper=True,
        error_model="numpy",
        fastmath={"reassoc", "contract"},
    )


def fixed(array: Array, dtype: DTypeLike) -> Array:
    """A read-only view, so that a mapped table and a computed one need the same compiled code."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
