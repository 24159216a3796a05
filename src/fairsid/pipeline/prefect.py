"""Run flows with nothing to start: on Prefect's temporary server, unless one is configured."""

import os
import runpy
import shutil
from pathlib import Path
from typing import Any

from fairsid.errors import TransientError

SET_UP = "set-up"


def run_flow(root: Path, name: str, **parameters: Any) -> Any:
    """Run the flow of this name in the workspace's `flows/NAME.py`."""
    home = root / ".fairsid" / "prefect"
    if not (
        home / SET_UP
    ).exists():  # Prefect cannot finish a database that a crash left half made.
        shutil.rmtree(home, ignore_errors=True)
    configure(home)
    # Its console repeats our messages with tracebacks. The server's log keeps them.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    check_server()
    if not os.environ.get("PREFECT_API_URL"):
        (home / SET_UP).touch()
    return runpy.run_path(str(root / "flows" / f"{name}.py"))[name](str(root), **parameters)


def configure(home: Path) -> None:
    """Prefect reads these variables when it is first imported."""
    defaults = {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    }
    home.mkdir(parents=True, exist_ok=True)
    for name, value in defaults.items():
        os.environ.setdefault(name, value)


def check_server() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise TransientError(f"Prefect at {client.api_url} cannot be reached: {error}")
