"""What `fairsid models show` and `compare` tell of a version."""

from typing import Any

from fairsid.audit.gate import duel
from fairsid.audit.results import Duel
from fairsid.registry.registry import Registry
from fairsid.release.promotion import as_audited
from fairsid.store.bundle import BundleFacts
from fairsid.store.manifest import verify
from fairsid.workspace.settings import PipelineSettings, flatten
from fairsid.workspace.workspace import Workspace


def lineage(registry: Registry, version: int) -> dict[str, Any]:
    verify(bundle := registry.store.bundle(version))
    changes = (
        change for change in registry.log.changes if version in (change.version, change.previous)
    )
    return {
        **registry.describe(version).model_dump(mode="json"),
        **BundleFacts.load(bundle).model_dump(mode="json"),
        "log": [change.model_dump(mode="json") for change in changes],
    }


def changed_settings(old: dict[str, Any] | None, new: dict[str, Any]) -> dict[str, Any]:
    """old: by default, the defaults."""
    before = flatten(old or PipelineSettings().of_the_model())
    return {name: value for name, value in flatten(new).items() if before.get(name) != value}


def head_to_head(workspace: Workspace, first: int, second: int) -> Duel | None:
    if not (workspace.vectors.exists() and workspace.has_dataset):
        return None
    snapshot = workspace.snapshot()
    if len(snapshot.vectors.values) != len(snapshot.items):  # A run stopped between the two.
        return None
    ours, theirs = (as_audited(workspace, version, snapshot) for version in (first, second))
    return duel(ours, theirs, workspace.dataset, f"version {second}")
