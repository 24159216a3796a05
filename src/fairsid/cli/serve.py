"""`fairsid serve`."""

import os
import sys
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

from typer import Option

from fairsid.cli.options import Folder, Model
from fairsid.errors import InputError, TransientError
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
    arms: Annotated[
        str | None,
        Option(metavar="V=SHARE,...", help="An A/B test, the control first: 3=90,4=10."),
    ] = None,
) -> None:
    """Serve the champion over HTTP and follow it, or one version, or an A/B test of several."""
    from fairsid.live.arms import Experiment
    from fairsid.serving.guard import TOKEN_VARIABLE
    from fairsid.serving.settings import OWN_EVENTS
    from fairsid.serving.setup import WAITS_VARIABLE, Setup
    from fairsid.workspace.live.service import note_exposure_log, pass_on_erasures
    from fairsid.workspace.sources import has_export
    from fairsid.workspace.workspace import Workspace

    try:
        address = ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise InputError(f'--host "{host}" is not an IP address, such as 0.0.0.0.') from None
    if not (address.is_loopback or os.environ.get(TOKEN_VARIABLE)):
        raise InputError(f"To listen on {host}, set {TOKEN_VARIABLE} to a secret for callers.")
    workspace = Workspace.for_operations(folder)
    root, settings = workspace.root, workspace.settings.serve
    if arms is not None:
        Experiment.of(arms)
    if arms and model != "champion":
        raise InputError("Give either --model or --arms.")
    version = model if model == "champion" else workspace.store.resolve(model)
    changes = {
        "snapshots": None,  # The workspace itself is followed, not the place that it sends them to.
        "events": settings.events or OWN_EVENTS,
        "arms": (arms or settings.arms) if model == "champion" else None,
    }
    own = settings.model_copy(update=changes).relative_to(root).as_environment()
    # One for each port, since a service that starts clears the metrics in its home.
    workspace.scratch.mkdir(exist_ok=True)
    own |= {"BENTOML_HOME": str(workspace.scratch / f"bentoml-{port}")}
    given = {"FAIRSID_EXPOSURE_LOG": str(exposure_log.resolve())} if exposure_log else {}
    given |= {
        "FAIRSID_FOLDER": str(root),
        "FAIRSID_MODEL": str(version),
        WAITS_VARIABLE: "" if has_export(workspace) else "1",
    }
    given |= {"FAIRSID_ARMS": arms} if arms else {}
    os.environ.update(own | os.environ | given)
    (setup := Setup(root / "bentos")).check()
    require_free_port(str(address), port)
    if setup.settings.exposure_log:
        note_exposure_log(workspace, root / "bentos" / setup.settings.exposure_log)
    with suppress(TransientError):  # The service says so, and the next run tries again.
        pass_on_erasures(workspace)

    os.chdir(root / "bentos")
    words = ["serve", "service:Fairsid", "--host", str(address), "--port", str(port)]
    os.execv(sys.executable, [sys.executable, "-m", "bentoml", *words])
