"""Choose the offsets of the audited ranker, and of the served one. Nothing is trained."""

from pathlib import Path

from fairsid.data.dataset import Dataset
from fairsid.ranking.policy import Policy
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
    policy = _balanced(workspace, "rank", "calibrate", workspace.before_test)
    write_policy(policy, output / POLICY)
    if (workspace.output("refit") / BEFORE_VALIDATION).exists():
        workspace.unload_if_large()
        policy = _balanced(workspace, "refit", "refit", workspace.dataset.one_step_later())
    write_policy(policy, output / SERVED_POLICY)


def _balanced(workspace: Workspace, ranked_by: str, policy_of: str, dataset: Dataset) -> Policy:
    plain = read_policy(workspace.output(policy_of) / POLICY)
    scorer = validation_scorer(workspace, ranked_by, dataset, plain)
    return make_fair(scorer, dataset, workspace.settings.debias)
