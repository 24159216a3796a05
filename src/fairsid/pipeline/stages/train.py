"""Stage one, on the original IDs."""

from pathlib import Path

from fairsid.pipeline.workspace import Workspace
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.training.stages import train
from fairsid.training.tuning import Tuning


def run(workspace: Workspace, output: Path) -> None:
    settings = workspace.settings
    items = CodedItems.load(workspace.output("tokenize") / "items.safetensors").to(workspace.device)
    tuning = Tuning(workspace.before_test, settings.recommend)
    train(items, tuning, settings.model, settings.train).save(output / "model.safetensors")
