"""The training flow, which `fairsid run` runs. Add your own tasks and hooks here."""

from fairsid.flow.dvc import reproduce, stages_of
from fairsid.flow.run import running, take_in
from fairsid.flow.tasks import flow, on_failure, publish_summary, step
from fairsid.release import promotion as release
from fairsid.release.package import package
from fairsid.release.snapshots import publish, refresh_snapshot
from fairsid.workspace.parent import pin_parent


@flow(name="fairsid-training", on_failure=[on_failure], on_crashed=[on_failure])
def training(folder: str, cold: bool = False, accept_input: bool = False) -> release.Outcome:
    with running(folder) as workspace:
        data = step(take_in)(workspace, accept_input)
        step(pin_parent)(workspace, data, cold)
        for stage in stages_of(workspace):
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
