"""Fit the ranking head, if there are impressions, and the Isotonic Layer."""

from pathlib import Path

from fairsid.model.network import GenerativeModel
from fairsid.model.policy import Policy
from fairsid.pipeline.workspace import Workspace
from fairsid.serving.bundle import HEAD
from fairsid.training.calibrate import calibrate
from fairsid.training.tuning import Tuning


def run(workspace: Workspace, output: Path) -> None:
    settings, finetuned = workspace.settings, workspace.output("finetune")
    policy = Policy.model_validate_json((finetuned / "policy.json").read_bytes())
    policy, head, calibrator = calibrate(
        GenerativeModel.load(finetuned / "model.safetensors", workspace.device),
        policy,
        Tuning(workspace.before_test, settings.recommend, policy.exclude_seen),
        settings.calibrate,
        settings.debias,
    )
    (output / "policy.json").write_text(policy.model_dump_json(indent=2))
    calibrator.save(output / "calibrator.safetensors")
    if head:
        head.save(output / HEAD)
