"""Choose the offsets of the audited ranker, and of the served one. Nothing is trained."""

from pathlib import Path

from fairsid.stages.outputs import (
    BEFORE_VALIDATION,
    POLICY,
    SERVED_POLICY,
    read_policy,
    validation_scorer,
    write_policy,
)
from fairsid.training.debias import make_fair
from fairsid.workspace.workspace import Workspace


def run(workspace: Workspace, output: Path) -> None:
    settings, dataset = workspace.settings.debias, workspace.before_test
    plain = read_policy(workspace.output("calibrate") / POLICY)
    policy = make_fair(validation_scorer(workspace, "rank", dataset, plain), dataset, settings)
    write_policy(policy, output / POLICY)
    if (workspace.output("refit") / BEFORE_VALIDATION).exists():
        later = workspace.dataset.one_step_later()
        plain = read_policy(workspace.output("refit") / POLICY)
        policy = make_fair(validation_scorer(workspace, "refit", later, plain), later, settings)
    write_policy(policy, output / SERVED_POLICY)
