"""Run a training stage in several processes, on one machine or more."""

import logging
import os
import socket
from ipaddress import ip_address
from typing import Self

import psutil
import torch
from pydantic import Field, model_validator

from fairsid.errors import InputError, TransientError
from fairsid.settings import Settings
from fairsid.shards.work import ADDRESS

SHARED_STAGES = ("train", "finetune")
LOOPBACK = "127.0.0.1"
WAIT_SECONDS = 1800  # For the other machines, which may be at an earlier stage.

logger = logging.getLogger(__name__)


class LaunchSettings(Settings):
    processes: int = Field(1, ge=1, description="Training processes a machine: one for each GPU.")
    machines: int = Field(1, ge=1, description="Machines that run the training stages together.")
    rendezvous: str | None = Field(
        None,
        pattern=r"^\S+:\d+$",
        description="With several machines: HOST:PORT on one of them, where they meet.",
    )
    cluster: str | None = Field(
        None,
        pattern=ADDRESS,
        description="A Dask scheduler, as tcp://HOST:8786. Its workers encode the items' text, and "
        "make the scoring flow's lists.",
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
    from torch.distributed import DistError
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.elastic.rendezvous import RendezvousError
    from torch.distributed.run import parse_args, run

    # Left alone, torch goes by the machine's name, which often stands for its loopback.
    address, is_host = _way_to(settings.rendezvous) if settings.rendezvous else (LOOPBACK, True)
    meeting = ["--standalone"]
    if settings.rendezvous:
        options = f"is_host={is_host},read_timeout={WAIT_SECONDS},join_timeout={WAIT_SECONDS}"
        meeting = [
            "--rdzv-backend=c10d",
            f"--rdzv-endpoint={settings.rendezvous}",
            f"--rdzv-conf={options}",
        ]
        logger.info("Waiting for %d machines at %s.", settings.machines, settings.rendezvous)
    size = f"--nnodes={settings.machines}", f"--nproc-per-node={settings.processes}"
    before, interface = dict(os.environ), _interface_with(address)
    os.environ.update(
        dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), interface) | before
    )
    os.environ["OMP_NUM_THREADS"] = str(max(1, torch.get_num_threads() // settings.processes))
    try:
        run(parse_args([*meeting, f"--local-addr={address}", *size, "-m", *words]))
    except ChildFailedError:  # It has said why.
        return 1
    except (RendezvousError, DistError) as error:
        raise TransientError(
            f"The machines did not meet at {settings.rendezvous or address}: {error}\n"
            f"Start the stage on each of them within {WAIT_SECONDS // 60} minutes."
        ) from None
    finally:
        os.environ.clear()
        os.environ.update(before)
    return 0


def _way_to(rendezvous: str) -> tuple[str, bool]:
    """This machine's address towards it, and whether it lies on this machine."""
    host, _, port = rendezvous.rpartition(":")
    try:
        [(family, kind, _, _, place), *_] = socket.getaddrinfo(
            host.strip("[]"), port, type=socket.SOCK_DGRAM
        )
        with socket.socket(family, kind) as probe:
            probe.connect(place)  # This chooses a route, and sends nothing.
            address = probe.getsockname()[0]
    except OSError as error:
        raise InputError(f"launch.rendezvous: {host} cannot be reached: {error}") from None
    if ip_address(address).is_loopback and host not in ("localhost", place[0]):
        raise InputError(
            f"launch.rendezvous: here, {host} stands for the loopback, which no other reaches.\n"
            "Give its address on the network."
        )
    return address, address == place[0]


def _interface_with(address: str) -> str:
    interfaces = psutil.net_if_addrs().items()
    return next(name for name, own in interfaces if any(its.address == address for its in own))
