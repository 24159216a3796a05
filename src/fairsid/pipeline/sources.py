"""The configured input files, and their copies in `data/`, which DVC tracks and stages read."""

import os
import shutil
from hashlib import sha256
from pathlib import Path

from fairsid.data.prepare import prepare
from fairsid.data.reading.inputs import Inputs, read_inputs
from fairsid.errors import InputError
from fairsid.pipeline.workspace import Workspace

ROLES = ("events", "items", "impressions")


def check_sources(workspace: Workspace) -> None:
    """Read and split the sources, so that a bad file is refused before anything is touched."""
    if not (workspace.settings.data.events or workspace.settings.data.impressions):
        raise InputError("There is no event log. Name one with --events, or in data.events.")
    events, items, impressions = (_source(workspace, role) for role in ROLES)
    inputs = read_inputs(events, items, impressions, workspace.settings.data)
    prepare(inputs, workspace.settings.split)


def import_sources(workspace: Workspace) -> None:
    """Copy in the sources that lie outside `data/`, in place of the earlier copies."""
    staging = workspace.scratch / "imported"
    shutil.rmtree(staging, ignore_errors=True)
    for role in ROLES:
        source, copy = _source(workspace, role), _tracked(workspace, role)
        if source and copy and copy != source:
            staged = staging / copy.relative_to(_imports(workspace))
            staged.parent.mkdir(parents=True)
            if source.is_dir():
                shutil.copytree(source, staged, copy_function=shutil.copyfile)
            else:
                shutil.copyfile(source, staged)
    shutil.rmtree(_imports(workspace), ignore_errors=True)
    if staging.exists():
        _imports(workspace).parent.mkdir(exist_ok=True)
        shutil.move(staging, _imports(workspace))


def read_tracked(workspace: Workspace) -> Inputs:
    events, items, impressions = paths = [_tracked(workspace, role) for role in ROLES]
    for role, path in zip(ROLES, paths, strict=True):
        if path and not path.exists():
            raise InputError(
                f"data/ holds no copy of data.{role}. `fairsid run` makes one; "
                "in a clone, `dvc pull` fetches it."
            )
    return read_inputs(events, items, impressions, workspace.settings.data)


def _source(workspace: Workspace, role: str) -> Path | None:
    configured = getattr(workspace.settings.data, role)
    if not configured:
        return None
    source = Path(os.path.normpath(workspace.root / Path(configured).expanduser()))
    if source.is_relative_to(_imports(workspace)) or workspace.root.is_relative_to(source):
        raise InputError(f"data.{role} is {source}, which each run rewrites. Name the original.")
    return source


def _imports(workspace: Workspace) -> Path:
    return workspace.root / "data" / "imported"


def _tracked(workspace: Workspace, role: str) -> Path | None:
    source = _source(workspace, role)
    if source is None or source.is_relative_to(workspace.root / "data"):
        return source
    # Named by the setting, so that a changed setting never finds the old file's copy.
    origin = sha256(getattr(workspace.settings.data, role).encode()).hexdigest()[:8]
    return _imports(workspace) / f"{role}-{origin}" / source.name
