"""`fairsid run`: check everything, then change the workspace and run its training flow."""

import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairsid.audit.results import Verdict
from fairsid.data.checks import write_default_suites
from fairsid.errors import InputError
from fairsid.hardware import pick_device
from fairsid.pipeline.dvc import wire_up
from fairsid.pipeline.lock import locked
from fairsid.pipeline.params import PARAMS, read_params, write_params
from fairsid.pipeline.prefect import local_prefect
from fairsid.pipeline.sources import check_sources, import_sources
from fairsid.pipeline.workspace import Workspace


def run_training(folder: Path, overrides: Mapping[str, Any]) -> tuple[int, Verdict]:
    """Overrides are kept in params.yaml, unless the run ends in bad input."""
    root = folder.resolve()
    settings, changed = read_params(root, overrides)
    workspace = Workspace(root, settings)
    pick_device(settings.device)
    check_sources(workspace)
    with locked(root):
        original = (root / PARAMS).read_text("utf-8")
        if overrides:
            write_params(root, changed)
        if not workspace.expectations.exists():
            write_default_suites(workspace.expectations)
        import_sources(workspace)
        wire_up(workspace)
        try:
            with local_prefect(workspace.scratch / "prefect"):
                return runpy.run_path(str(root / "flows" / "training.py"))["training"](str(root))
        except InputError:
            if overrides:
                write_params(root, original)
            raise
