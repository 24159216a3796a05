"""The training flow, which `fairsid run` runs. Add your own tasks and hooks here."""

from prefect import flow

from fairsid.pipeline import release
from fairsid.pipeline.dvc import reproduce
from fairsid.pipeline.package import package
from fairsid.pipeline.run import running
from fairsid.pipeline.snapshots import publish, refresh_snapshot
from fairsid.pipeline.stages import STAGES
from fairsid.pipeline.tasks import on_failure, publish_summary, step


@flow(name="fairsid-training", on_failure=[on_failure], on_crashed=[on_failure])
def training(folder: str, cold: bool = False, accept_input: bool = False) -> release.Outcome:
    with running(folder, cold=cold, accept_input=accept_input) as workspace:
        for stage in STAGES:
            step(reproduce, stage)(workspace, stage)
        version = step(release.register)(workspace)
        verdict = step(release.gate)(workspace, version)
        if not verdict.doubts_the_log:
            step(refresh_snapshot)(workspace)
        outcome = step(release.promote)(workspace, version, verdict)
        step(publish_summary)(workspace, outcome)
        step(publish)(workspace)
        if outcome.promoted:
            step(package)(workspace)
    return outcome
