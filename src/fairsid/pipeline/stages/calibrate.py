"""Fit the Isotonic Layer on the validation users that chose nothing else."""

from pathlib import Path

from fairsid.calibration.calibrator import Calibrator
from fairsid.calibration.examples import held_out_examples
from fairsid.data.events import Part
from fairsid.model.network import GenerativeModel
from fairsid.model.scorer import Policy, Scorer
from fairsid.pipeline.workspace import Workspace

DEPTH = 50  # With no impressions, the length of the lists that the layer is fitted on.


def run(workspace: Workspace, output: Path) -> None:
    dataset, settings = workspace.before_test, workspace.settings.calibrate
    scorer = Scorer(*load_finetuned(workspace), dataset.activity_after_training)
    scored, outcomes = held_out_examples(scorer, dataset, Part.FIT, DEPTH)
    Calibrator.fit(scored, outcomes, settings).save(output / "calibrator.safetensors")


def load_finetuned(workspace: Workspace) -> tuple[GenerativeModel, Policy]:
    folder = workspace.output("finetune")
    return (
        GenerativeModel.load(folder / "model.safetensors", workspace.device),
        Policy.model_validate_json((folder / "policy.json").read_bytes()),
    )
