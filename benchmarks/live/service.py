"""Serve a saved model, or a workspace's champion, with an event store of its own."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

import psutil

from benchmarks.servers import server


def serving(
    model: Path, events: str, home: str, workers: int = 1
) -> AbstractContextManager[tuple[str, psutil.Process]]:
    variables = {"FOLDER": model.resolve(), "EVENTS": events, "WORKERS": workers}
    environment = os.environ | {f"FAIRSID_{name}": str(its) for name, its in variables.items()}
    environment |= {"BENTOML_HOME": home, "BENTOML_DO_NOT_TRACK": "true"}
    bentos = Path(__file__).parents[2] / "bentos"
    return server("bentoml", "serve", "service:Fairsid", cwd=bentos, env=environment)
