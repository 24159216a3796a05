"""`fairsid serve`."""

import os
import socket
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from fairsid.cli.options import Folder, Model
from fairsid.errors import InputError

HOST = "127.0.0.1"


def serve(
    folder: Folder = Path(),
    port: Annotated[int, Option(min=1, max=65535, help="The port, on loopback.")] = 3000,
    model: Model = "champion",
) -> None:
    """Serve a model over HTTP, at POST /recommend."""
    from fairsid.serving.manifest import verify
    from fairsid.serving.store import Store

    root = folder.resolve()
    store = Store(root)
    version = store.resolve(model)
    # Checked here, since BentoML would restart a failing worker for ever.
    for part in (store.bundle(version), store.snapshot()):
        verify(part)
    if not (root / "bentos" / "service.py").exists():
        raise InputError(f"{root} has no bentos/service.py. Serve from a workspace.")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(f"Port {port} cannot be used: {error.strerror}. Try --port.") from None

    print(f"Serving version {version} at http://{HOST}:{port}/recommend", file=sys.stderr)
    os.environ.update(FAIRSID_FOLDER=str(root), FAIRSID_MODEL=str(version))
    os.environ.setdefault("BENTOML_HOME", str(root / ".fairsid" / "bentoml"))
    os.chdir(root / "bentos")
    address = ["--host", HOST, "--port", str(port)]
    os.execv(
        sys.executable, [sys.executable, "-m", "bentoml", "serve", "service:Fairsid", *address]
    )
