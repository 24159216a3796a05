"""Run flows with nothing to start: on Prefect's temporary server, unless one is configured."""

import os
import runpy
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fairsid.errors import TransientError
from fairsid.flow.orphans import no_orphans
from fairsid.workspace.lock import locked
from fairsid.workspace.params import overriding, read_params
from fairsid.workspace.upgrade import flow_file

SET_UP = "set-up"  # Holds the release of Prefect that last started on this database.
DEFAULTS = {
    "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}
TEMPORARY_SERVER = {
    # Its console repeats our messages with tracebacks. The server's log keeps them.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
}


def run_flow(
    folder: Path, name: str, overrides: Mapping[str, Any] | None = None, **parameters: Any
) -> Any:
    """Run the flow of this name in the workspace's `flows/NAME.py`, unless another is at work."""
    read_params(root := folder.resolve(), overrides or {})  # A mistake leaves nothing behind.
    with locked(root), overriding(root, overrides or {}), no_orphans():
        os.environ.update(TEMPORARY_SERVER | os.environ)
        with starting_in(root / ".fairsid" / "prefect"):
            check_server()
        from prefect.exceptions import PrefectHTTPStatusError

        try:
            return runpy.run_path(str(flow_file(root, name)))[name](str(root), **parameters)
        except PrefectHTTPStatusError as error:
            raise TransientError(
                f"Prefect's server failed: {str(error).splitlines()[0]}\n"
                "Check the free space on the disk that holds its database."
            ) from None


@contextmanager
def starting_in(home: Path) -> Iterator[None]:
    """Around Prefect's first import, when it reads its variables, and its server's start."""
    marker, is_ours = home / SET_UP, not any(map(os.getenv, ("PREFECT_API_URL", "PREFECT_HOME")))
    # Prefect cannot finish a database that a crash left half made.
    if is_ours and not (marker.exists() and _has_tables(home / "prefect.db")):
        shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True, exist_ok=True)
    defaults = DEFAULTS | {"PREFECT_HOME": str(home)}
    if is_ours and marker.exists() and marker.read_text() == version("prefect"):
        defaults["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = "false"
    os.environ.update(defaults | os.environ)
    # Prefect would look for its own server through a proxy.
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if direct != "*":
        os.environ["no_proxy"] = ",".join(filter(None, (direct, "127.0.0.1")))
    yield
    from prefect.settings import get_current_settings

    # A .env or a prefect.toml may have named another server, or another database.
    elsewhere = get_current_settings().api.url not in (None, os.getenv("PREFECT_API_URL"))
    if is_ours and not elsewhere and _has_tables(home / "prefect.db"):
        marker.write_text(version("prefect"))


def _has_tables(database: Path) -> bool:
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True)) as db,
    ):
        return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'flow_run'").fetchone())
    return False


def check_server() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise TransientError(f"Prefect at {client.api_url} cannot be reached: {error}")
