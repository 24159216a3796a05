"""Run a training stage in several processes, on one machine or more."""

import os
import subprocess
import sys
from typing import Self

from pydantic import Field, model_validator

from fairsid.settings import Settings

SHARED_STAGES = ("train", "finetune")


class LaunchSettings(Settings):
    processes: int = Field(1, ge=1, description="Training processes a machine: one for each GPU.")
    machines: int = Field(1, ge=1, description="Machines that run the training stages together.")
    rendezvous: str | None = Field(
        None, description="With several machines: HOST:PORT on one of them, where they meet."
    )

    @model_validator(mode="after")
    def _machines_can_meet(self) -> Self:
        if (self.machines > 1) != (self.rendezvous is not None):
            raise ValueError("launch.rendezvous is needed with several machines, and only then.")
        return self

    def applies_to(self, stage: str) -> bool:
        launched = "LOCAL_RANK" in os.environ
        return stage in SHARED_STAGES and self.processes * self.machines > 1 and not launched


def launch(settings: LaunchSettings, *words: str) -> int:
    """Run `python -m words` in every process, and return the exit status.

    By torchrun, as `accelerate launch` does, which on CPUs would need MPI instead.
    """
    threads = max(1, (os.cpu_count() or 1) // settings.processes)
    environment = {"OMP_NUM_THREADS": str(threads), **os.environ}
    if settings.rendezvous:
        meeting = ["--rdzv-backend=c10d", f"--rdzv-endpoint={settings.rendezvous}"]
    else:
        meeting = ["--standalone", "--local-addr=127.0.0.1"]
        environment.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    size = f"--nnodes={settings.machines}", f"--nproc-per-node={settings.processes}"
    command = [sys.executable, "-P", "-m", "torch.distributed.run", *meeting, *size, "-m", *words]
    return subprocess.run(command, env=environment).returncode
