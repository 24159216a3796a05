"""Stage two on the rebalanced IDs. A warm run's parent has had it."""

from pathlib import Path

from fairsid.model.network import GenerativeModel
from fairsid.pipeline.checkpoints import checkpoint
from fairsid.pipeline.parent import warm_parent
from fairsid.pipeline.workspace import Workspace
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.training.stages import finetune
from fairsid.training.stopping import Stopping
from fairsid.training.workers import leads_its_machine


def run(workspace: Workspace, output: Path) -> None:
    settings, device, parent = workspace.settings, workspace.device, warm_parent(workspace)
    model = GenerativeModel.load(workspace.output("train") / "model.safetensors", device)
    items = CodedItems.load(workspace.output("rebalance") / "items.safetensors").to(device)
    with checkpoint(workspace, "finetune") as path:
        if not parent:
            how = settings.train, settings.finetune, settings.debias.correction("train"), path
            model = finetune(
                model, items, Stopping(workspace.before_test, settings.recommend), *how
            )
        if leads_its_machine():
            model.save(output / "model.safetensors")
