"""Choose the final order, and fit the Isotonic Layer."""

from pathlib import Path

from fairsid.stages.outputs import POLICY, read_policy, validation_scorer, write_policy
from fairsid.training.calibrate import calibrate, choose_order, learnable_outcomes
from fairsid.workspace.workspace import Workspace


def run(workspace: Workspace, output: Path) -> None:
    settings, dataset = workspace.settings, workspace.before_test
    start = read_policy(workspace.output("rank") / POLICY)
    scorer = validation_scorer(workspace, "rank", dataset, start)
    policy, outcomes = choose_order(scorer, dataset), learnable_outcomes(dataset)
    calibrator, evidence = calibrate(scorer.under(policy), dataset, outcomes, settings.calibrate)
    write_policy(policy, output / POLICY)
    calibrator.save(output / "calibrator.safetensors")
    evidence.save(output / "evidence.safetensors")
