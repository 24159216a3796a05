"""`fairsid serve`."""

import os
import sys
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

from typer import Option

from fairsid.cli.options import Folder, Model
from fairsid.errors import InputError
from fairsid.ports import require_free_port


def serve(
    folder: Folder = Path(),
    port: Annotated[int, Option(min=1, max=65535)] = 3000,
    model: Model = "champion",
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Beyond loopback, FAIRSID_TOKEN must be set.")
    ] = "127.0.0.1",
    exposure_log: Annotated[
        Path | None, Option(metavar="DIR", help="Log every recommended item.")
    ] = None,
) -> None:
    """Serve the champion over HTTP and follow it, or serve one version for an A/B test."""
    from fairsid.serving.guard import TOKEN_VARIABLE
    from fairsid.serving.service import Setup
    from fairsid.workspace.workspace import Workspace

    try:
        address = ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise InputError(f'--host "{host}" is not an IP address, such as 0.0.0.0.') from None
    if not (address.is_loopback or os.environ.get(TOKEN_VARIABLE)):
        raise InputError(f"To listen on {host}, set {TOKEN_VARIABLE} to a secret for callers.")
    workspace = Workspace.for_operations(folder)
    root, version = workspace.root, workspace.store.resolve(model)
    # The workspace itself is followed, not the place that it sends snapshots to.
    own = workspace.serve_settings.model_copy(update={"snapshots": None}).as_environment()
    # One for each port, since a service that starts clears the metrics in its home.
    workspace.scratch.mkdir(exist_ok=True)
    own |= {"BENTOML_HOME": str(workspace.scratch / f"bentoml-{port}")}
    given = {"FAIRSID_EXPOSURE_LOG": str(exposure_log.resolve())} if exposure_log else {}
    given |= {
        "FAIRSID_FOLDER": str(root),
        "FAIRSID_MODEL": model if model == "champion" else str(version),
    }
    os.environ.update(own | os.environ | given)
    Setup(root / "bentos").check()
    require_free_port(str(address), port)

    os.chdir(root / "bentos")
    words = ["serve", "service:Fairsid", "--host", str(address), "--port", str(port)]
    os.execv(sys.executable, [sys.executable, "-m", "bentoml", *words])
