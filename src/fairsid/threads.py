"""How many threads the libraries may use, and what threads share."""

import os
import sys
from collections.abc import Callable
from functools import cached_property
from threading import Lock
from typing import Any


class shared_property[T](cached_property[T]):
    """A table that is made on first use. One thread makes it, and the others wait."""

    def __init__(self, make: Callable[[Any], T]) -> None:
        super().__init__(make)
        self._making = Lock()

    def __get__(self, instance: Any, owner: Any = None) -> T:  # type: ignore[override]
        with self._making:
            return super().__get__(instance, owner)


def respect_cpu_limit() -> None:
    """A container's, where most libraries count the host's cores. DuckDB finds it by itself.

    torch, Arrow and BLAS read OMP_NUM_THREADS as they load.
    """
    if "OMP_NUM_THREADS" in os.environ:
        return
    from loky import cpu_count

    if (limit := cpu_count()) == os.cpu_count():
        return
    os.environ["OMP_NUM_THREADS"] = str(limit)
    # A program may have imported these before fairsid.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(min(limit, torch.get_num_threads()))
    if arrow := sys.modules.get("pyarrow"):
        arrow.set_cpu_count(min(limit, arrow.cpu_count()))
