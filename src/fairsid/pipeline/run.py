"""Begin a run: check the settings and the inputs, and only then change the workspace."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fairsid.data.checks import write_default_suites
from fairsid.data.prepare import prepare
from fairsid.errors import InputError, TransientError
from fairsid.hardware import pick_device
from fairsid.pipeline.amending import current_amendments
from fairsid.pipeline.cache import pruning_the_cache
from fairsid.pipeline.dvc import wire_up
from fairsid.pipeline.intake import Profile, check_against_accepted, propose
from fairsid.pipeline.lock import locked
from fairsid.pipeline.memory import check_memory
from fairsid.pipeline.params import PARAMS, read_params
from fairsid.pipeline.parent import pin_parent
from fairsid.pipeline.sources import staged_sources
from fairsid.pipeline.strays import no_strays
from fairsid.pipeline.workspace import Workspace
from fairsid.pipeline.writer import check_writer
from fairsid.serving.location import Location
from fairsid.serving.store import replace_text

_RUNNING: dict[Path, Workspace] = {}


@contextmanager
def running(
    folder: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    cold: bool = False,
    accept_input: bool = False,
    wait: bool = True,
) -> Iterator[Workspace]:
    """Overrides are kept in params.yaml, unless the run ends in bad input.

    A command begins the run before it starts Prefect, and the flow then joins that run.
    wait: for another run to end, as a scheduled one should.
    """
    root = Path(folder).resolve()
    if root in _RUNNING:
        yield _RUNNING[root]
        return
    settings, changed = read_params(root, overrides or {})
    workspace = Workspace(root, settings)
    pick_device(settings.device)
    with locked(root, wait), no_strays():
        original = (root / PARAMS).read_text("utf-8")
        _take_in(workspace, cold, accept_input)
        if overrides:
            replace_text(root / PARAMS, changed)
        _RUNNING[root] = workspace
        try:
            with pruning_the_cache(workspace):
                yield workspace
        except InputError:
            if overrides:
                replace_text(root / PARAMS, original)
            raise
        finally:
            del _RUNNING[root]


def _take_in(workspace: Workspace, cold: bool, accept_input: bool) -> None:
    if address := workspace.serve_settings.snapshots:
        with suppress(TransientError):  # Training need not wait for it.
            check_writer(workspace, Location(address))
    current_amendments(workspace.store, accept_loss=accept_input)
    with staged_sources(workspace) as staged:
        inputs = staged.read()
        profile = Profile.of(inputs, workspace.settings.data)
        if not accept_input:
            check_against_accepted(workspace, profile)
        dataset = prepare(inputs, workspace.settings.split, workspace.settings.objective)
        check_memory(dataset, workspace.settings)
        staged.commit()
    propose(workspace, profile)
    if not workspace.expectations.exists():
        write_default_suites(workspace.expectations)
    wire_up(workspace)
    if workspace.settings.registry.uri:  # Someone else may have changed the champion.
        from fairsid.registry.registry import open_registry

        with open_registry(workspace.store, workspace.settings.registry):
            pass
    pin_parent(workspace, dataset.facts, cold)
