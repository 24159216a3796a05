"""Begin a run: hold the workspace, and check the inputs before they replace the last ones."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fairsid.data.checks import write_default_suites
from fairsid.data.dataset import DatasetFacts
from fairsid.data.prepare import prepare
from fairsid.data.reading.inputs import Inputs
from fairsid.errors import TransientError
from fairsid.flow.dvc import wire_up
from fairsid.flow.early_checks import check_settings_against
from fairsid.flow.orphans import no_orphans
from fairsid.hardware import pick_device
from fairsid.release.writer import check_writer
from fairsid.stages.code_hashes import remembered_hashes
from fairsid.store.location import Location
from fairsid.workspace.amending import current_amendments
from fairsid.workspace.dvc_cache import pruning_the_cache
from fairsid.workspace.export_profile import Profile
from fairsid.workspace.intake import check_against_accepted, propose
from fairsid.workspace.live.export import KeptExport
from fairsid.workspace.lock import locked
from fairsid.workspace.memory import check_memory
from fairsid.workspace.sources import has_export, source_of, staged_sources
from fairsid.workspace.template import params_path
from fairsid.workspace.workspace import Workspace


@contextmanager
def running(folder: str | Path) -> Iterator[Workspace]:
    """It waits for any other run to end."""
    with locked(params_path(Path(folder).resolve()).parent, wait=True), no_orphans():
        workspace = Workspace.open(folder)
        pick_device(workspace.settings.device)
        with pruning_the_cache(workspace):
            yield workspace


def take_in(workspace: Workspace, accept_input: bool = False) -> DatasetFacts:
    """Copy the inputs into `data/`, unless they are unfit or differ too much from the last."""
    check_the_store(workspace)
    kept = kept_export(workspace)
    with staged_sources(workspace) as staged:
        profile = checked(workspace, export := staged.read_export(), accept_input)
        inputs = staged.complete(export)
        dataset = prepare(inputs, workspace.settings.split, workspace.settings.objective)
        check_settings_against(dataset, workspace.settings)
        check_memory(dataset, workspace.settings)
        staged.commit()
    propose(workspace, profile)
    kept.keep(export)
    if not workspace.expectations.exists():
        write_default_suites(workspace.expectations)
    wire_up(workspace)
    if workspace.settings.registry.uri:  # Someone else may have changed the champion.
        from fairsid.registry.registry import open_registry

        with open_registry(workspace.store, workspace.settings.registry):
            pass
    return dataset.facts


def check_the_store(workspace: Workspace) -> None:
    if address := workspace.serve_settings.snapshots:
        with suppress(TransientError):  # Training need not wait for it.
            check_writer(workspace, Location(address))
    current_amendments(workspace.store)  # Mended, or refused before anything changes.


def checked(workspace: Workspace, export: Inputs, accept_input: bool) -> Profile:
    """Posted events cannot be cut short, and they may well multiply overnight."""
    profile = Profile.of(export, workspace.settings.data)
    if has_export(workspace) and not accept_input:
        check_against_accepted(workspace, profile)
    return profile


def kept_export(workspace: Workspace) -> KeptExport:
    sources = {role: source_of(workspace, role) for role in ("events", "items", "users")}
    return KeptExport(workspace, sources, remembered_hashes(workspace.scratch)["validate"])
