"""Stage two on the rebalanced IDs. A warm run's parent has had it."""

from pathlib import Path

from fairsid.model.network import GenerativeModel
from fairsid.stages.agreement import require_agreement
from fairsid.stages.checkpoints import checkpoint
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.training.generator.stopping import Stopping
from fairsid.training.generator.two_stages import finetune
from fairsid.training.generator.workers import is_local_leader
from fairsid.workspace.workspace import Workspace


def run(workspace: Workspace, output: Path) -> None:
    require_agreement(workspace, "finetune")
    settings, device = workspace.settings, workspace.device
    model = GenerativeModel.load(workspace.output("train") / "model.safetensors", device)
    items = CodedItems.load(workspace.output("rebalance") / "items.safetensors").to(device)
    with checkpoint(workspace, "finetune") as path:
        if not workspace.is_warm:
            how = settings.train, settings.finetune, settings.debias.correction("train"), path
            model = finetune(
                model, items, Stopping(workspace.before_test, settings.recommend), *how
            )
        if is_local_leader():
            model.save(output / "model.safetensors")
