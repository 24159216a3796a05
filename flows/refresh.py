"""The flow that `fairsid refresh` runs: new items and histories, with no training."""

from prefect import flow

from fairsid.pipeline.dvc import reproduce
from fairsid.pipeline.run import running
from fairsid.pipeline.snapshots import publish, refresh_snapshot
from fairsid.pipeline.tasks import on_failure, step


@flow(name="fairsid-refresh", on_failure=[on_failure], on_crashed=[on_failure])
def refresh(folder: str, accept_input: bool = False) -> None:
    with running(folder, accept_input=accept_input) as workspace:
        for stage in ("validate", "embed"):
            step(reproduce, stage)(workspace, stage)
        step(refresh_snapshot)(workspace)
        step(publish)(workspace)
