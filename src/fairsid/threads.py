"""Keep libraries within a container's CPU limit. Most count the host's cores instead."""

import os
import sys


def respect_cpu_limit() -> None:
    """torch, Arrow and BLAS read OMP_NUM_THREADS as they load. DuckDB finds the limit itself."""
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
