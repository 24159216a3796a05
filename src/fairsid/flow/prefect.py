"""Run a flow from a command: on the configured Prefect server, or else on a temporary one.

A temporary server shows nothing and takes longer to start than a refresh or an idle run does. So
those run their steps without Prefect, unless the user has edited the flow or set Prefect up.
"""

import os
import runpy
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fairsid.errors import TransientError
from fairsid.files import replace_text
from fairsid.flow.orphans import no_orphans
from fairsid.flow.tasks import without_prefect
from fairsid.flow.temporary_server import TemporaryServer
from fairsid.stages.code_hashes import remembered_hashes
from fairsid.workspace.live.export_files import glance
from fairsid.workspace.lock import locked
from fairsid.workspace.params import overriding
from fairsid.workspace.sources import ROLES, source_of
from fairsid.workspace.template import PARAMS, PIPELINE, TEMPLATE, params_path
from fairsid.workspace.upgrade import flow_file
from fairsid.workspace.workspace import Workspace

START_SECONDS = 180
# In the current folder, with the text that shows them to be meant for Prefect.
CONFIGURATION = {".env": "prefect_", "prefect.toml": "", "pyproject.toml": "tool.prefect"}
# A training run needs these, and has time for them while its server starts.
SLOW_IMPORTS = ("prefect.flow_engine", "dvc.repo", "great_expectations", "mlflow")
SET_UP = "set-up"  # Holds the release of Prefect that last started on this database.
DEFAULTS = {
    "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": str(START_SECONDS),
}
TEMPORARY_SERVER = {
    # Its console repeats our messages with tracebacks. The server's log keeps them.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
}


def run_flow(
    folder: Path, name: str, overrides: Mapping[str, Any] | None = None, **parameters: Any
) -> Any:
    """Run the flow of this name in the workspace's `flows/NAME.py`, unless another is at work."""
    root = params_path(folder).parent.resolve()
    with locked(root), overriding(root, overrides or {}):
        workspace, file = Workspace.open(root), flow_file(root, name)
        last, state = workspace.scratch / "last-run", _state(workspace)
        is_idle = last.exists() and last.read_text() == state and not parameters.get("cold")
        is_brief = name == "refresh" or (name == "training" and is_idle)
        if is_brief and _is_unedited(file) and not _is_configured():
            with without_prefect():
                return _call(file, root, parameters)
        result = _under_prefect(file, workspace, parameters)
        if name == "training":
            replace_text(last, state)
        return result


def _state(workspace: Workspace) -> str:
    """It only foretells an idle run. Every step runs either way, and DVC finds what has changed."""
    files = [glance(source_of(workspace, role)) for role in ROLES]
    texts = [(workspace.root / name).read_bytes() for name in (PARAMS, PIPELINE)]
    return sha256(repr((files, texts, remembered_hashes(workspace.scratch))).encode()).hexdigest()


def _is_unedited(flow: Path) -> bool:
    return flow.read_bytes() == (TEMPLATE / "flows" / flow.name).read_bytes()


def _is_configured() -> bool:
    """Prefect's own settings would tell, but take a second to import."""
    files = {Path(name): text for name, text in CONFIGURATION.items() if Path(name).is_file()}
    return any(map(os.getenv, ("PREFECT_API_URL", "PREFECT_HOME"))) or any(
        text in file.read_text(errors="replace").lower() for file, text in files.items()
    )


def _call(flow: Path, root: Path, parameters: Mapping[str, Any]) -> Any:
    return runpy.run_path(str(flow))[flow.stem](str(root), **parameters)


def _under_prefect(flow: Path, workspace: Workspace, parameters: Mapping[str, Any]) -> Any:
    home, is_configured = workspace.scratch / "prefect", _is_configured()
    with no_orphans():
        os.environ.update(TEMPORARY_SERVER | os.environ)
        with starting_in(home):
            if is_configured:
                check_server()
            else:
                os.environ["PREFECT_API_URL"] = (server := TemporaryServer(home)).url
                for module in SLOW_IMPORTS if flow.stem == "training" else SLOW_IMPORTS[:1]:
                    import_module(module)
                server.wait(START_SECONDS)
        from prefect.exceptions import PrefectHTTPStatusError

        try:
            return _call(flow, workspace.root, parameters)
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
