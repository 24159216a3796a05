"""A refresh that reads only an export's new rows. It leaves `data/` and the stages as they are."""

from dataclasses import dataclass
from pathlib import Path

from fairsid.flow.run import check_the_store, checked, kept_export
from fairsid.release.snapshots import refresh_snapshot
from fairsid.stages import run_stage
from fairsid.stages.validate import validate
from fairsid.workspace.intake import propose
from fairsid.workspace.parent import pin_parent
from fairsid.workspace.sources import staged_sources
from fairsid.workspace.workspace import Workspace


@dataclass(frozen=True)
class Aside(Workspace):
    """Its stages write where DVC does not look."""

    def output(self, stage: str) -> Path:
        return self.scratch / "imported" / "stages" / stage


def refresh_from_new_rows(workspace: Workspace, accept_input: bool = False) -> bool:
    """False, with nothing changed, if the export has to be read whole."""
    kept = kept_export(workspace)
    if not workspace.expectations.exists() or (export := kept.with_new_rows()) is None:
        return False
    check_the_store(workspace)
    profile, aside = (
        checked(workspace, export, accept_input),
        Aside(workspace.root, workspace.settings),
    )
    with staged_sources(workspace, export=False) as staged:
        validate(staged.complete(export), aside, aside.output("validate"))
        propose(workspace, profile)
        pin_parent(workspace, aside.dataset.facts)
        run_stage(aside, "embed")
        refresh_snapshot(aside)
    kept.keep(export)
    return True
