"""The two protocols, for a folder that holds events.csv.gz and items.csv.gz."""

from pathlib import Path
from typing import Any

from fairsid.data.checks import write_default_suites
from fairsid.data.reading.inputs import read_inputs
from fairsid.overrides import apply_overrides
from fairsid.pipeline.settings import PipelineSettings
from fairsid.pipeline.stages.validate import validate
from fairsid.pipeline.workspace import Workspace

PROTOCOLS: dict[str, dict[str, Any]] = {
    "literature": {"split.method": "leave_last_out", "recommend.exclude_seen": True},
    "time": {"split.targets": None},  # 80/10/10
}


def validated(folder: Path, scratch: Path, settings: dict[str, Any]) -> Workspace:
    """A workspace in `scratch` whose first stage has run."""
    workspace = Workspace(scratch, apply_overrides(PipelineSettings, {}, settings))
    files = folder / "events.csv.gz", folder / "items.csv.gz", None
    write_default_suites(workspace.expectations)
    validate(read_inputs(*files, workspace.settings.data), workspace, workspace.output("validate"))
    return workspace
