"""The flow that `fairsid refresh` runs: new items and histories, with no training."""

from fairsid.flow.dvc import reproduce
from fairsid.flow.increments import refresh_from_new_rows
from fairsid.flow.run import running, take_in
from fairsid.flow.tasks import flow, on_failure, step
from fairsid.release.snapshots import publish, refresh_snapshot
from fairsid.workspace.parent import pin_parent


@flow(name="fairsid-refresh", on_failure=[on_failure], on_crashed=[on_failure])
def refresh(folder: str, accept_input: bool = False) -> None:
    with running(folder) as workspace:
        if not step(refresh_from_new_rows)(workspace, accept_input):
            data = step(take_in)(workspace, accept_input)
            step(pin_parent)(workspace, data)
            for stage in ("validate", "embed"):
                step(reproduce, stage)(workspace, stage)
            step(refresh_snapshot)(workspace)
        step(publish)(workspace)
