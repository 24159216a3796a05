"""Choose the final order and the debiasing strength, and fit the Isotonic Layer."""

from pathlib import Path

from fairsid.model.network import GenerativeModel
from fairsid.ranking.appeal import Appeal
from fairsid.ranking.policy import Policy
from fairsid.ranking.ranker import Ranker
from fairsid.ranking.scorer import Scorer
from fairsid.training.calibrate import calibrate, choose_policy, learnable_outcomes
from fairsid.workspace.workspace import Workspace


def run(workspace: Workspace, output: Path) -> None:
    settings, dataset, device = workspace.settings, workspace.before_test, workspace.device
    ranked, appeal = workspace.output("rank"), workspace.output("rank") / "appeal.safetensors"
    scorer = Scorer.on(
        dataset,
        GenerativeModel.load(ranked / "before-validation.safetensors", device),
        Ranker.load(ranked / "ranker.safetensors", device),
        Policy.model_validate_json((ranked / "policy.json").read_bytes()),
        Appeal.load(appeal) if appeal.exists() else None,
    )
    policy, outcomes = choose_policy(scorer, dataset, settings.debias), learnable_outcomes(dataset)
    calibrator, evidence = calibrate(scorer.under(policy), dataset, outcomes, settings.calibrate)
    (output / "policy.json").write_text(policy.model_dump_json(indent=2))
    calibrator.save(output / "calibrator.safetensors")
    evidence.save(output / "evidence.safetensors")
