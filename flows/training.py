"""The training flow, which `fairsid run` runs. Add your own tasks here."""

from functools import partial

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from fairsid.audit.results import Verdict
from fairsid.pipeline import release
from fairsid.pipeline.dvc import reproduce
from fairsid.pipeline.package import package
from fairsid.pipeline.stages import STAGES
from fairsid.pipeline.workspace import Workspace

step = partial(task, cache_policy=NO_CACHE)  # DVC decides what is up to date.


@flow(name="fairsid-training")
def training(folder: str) -> tuple[int, Verdict]:
    workspace = Workspace.open(folder)
    for stage in STAGES:
        step(reproduce, name=stage)(workspace, stage)
    step(release.refresh_snapshot)(workspace)
    version = step(release.register)(workspace)
    verdict = step(release.gate)(workspace, version)
    if verdict.approved:
        step(release.promote)(workspace, version)
        step(package)(workspace, version)
    return version, verdict
