"""The workspace's flows as Prefect deployments."""

import logging
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from fairsid.errors import FairsidError, InputError, TransientError
from fairsid.flow.orphans import no_orphans
from fairsid.flow.prefect import check_server, starting_in
from fairsid.ports import require_free_port
from fairsid.workspace.upgrade import require_upgraded

HOST, START_SECONDS = "127.0.0.1", 180

logger = logging.getLogger(__name__)


def schedule(
    root: Path, crons: dict[str, str | None], zone: str, work_pool: str | None, port: int
) -> None:
    """crons: by flow, None for one that runs on demand. With no work pool, this serves them."""

    require_upgraded(root)

    own_server = not os.environ.get("PREFECT_API_URL")

    if own_server and work_pool:
        raise InputError("A work pool lives on a Prefect server. Name it in PREFECT_API_URL.")

    with no_orphans():
        with starting_in(root / ".fairsid" / "scheduler"):
            if own_server:  # The temporary server schedules nothing.
                require_free_port(HOST, port)

                os.environ["PREFECT_API_URL"] = f"http://{HOST}:{port}/api"

            options = {name: _options(root, cron, zone) for name, cron in crons.items()}

            _start_server(port) if own_server else check_server()

        from prefect import flow, serve

        flows: dict[str, Any] = {
            name: flow.from_source(root, f"flows/{name}.py:{name}") for name in crons
        }

        if not work_pool:
            # One at a time, so that a refresh waits for a training run and does not fail.

            serve(*(flows[name].to_deployment(**options[name]) for name in crons), limit=1)

            return

        for name in crons:
            try:
                flows[name].deploy(
                    **options[name], work_pool_name=work_pool, print_next_steps=False
                )

            except ValueError as error:
                raise InputError(str(error)) from None


def _options(root: Path, cron: str | None, zone: str) -> dict[str, Any]:
    from prefect.client.schemas.schedules import CronSchedule

    try:
        schedules = [CronSchedule(cron=cron, timezone=zone)] if cron else []
    except ValueError:
        raise InputError(f'"{cron}" is no cron expression. "0 3 * * *" is daily at 3:00.') from None
    name = re.sub(r"\W+", "-", root.name).strip("-") or "workspace"
    return {"name": name, "parameters": {"folder": str(root)}, "schedules": schedules}


def _start_server(port: int) -> None:
    command = [sys.executable, "-P", "-m", "prefect", "server", "start", f"--host={HOST}"]
    server = subprocess.Popen([*command, f"--port={port}"], stdout=subprocess.DEVNULL)
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            check_server()
        except TransientError:
            time.sleep(0.5)
        else:
            logger.info("Prefect's pages are at http://%s:%d", HOST, port)
            return
    raise FairsidError("Prefect's server did not start, for the reason above.")
