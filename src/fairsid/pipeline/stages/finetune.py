"""Stage two on the rebalanced IDs, then the score's weights and the debiasing strength."""

from pathlib import Path

from fairsid.model.network import GenerativeModel
from fairsid.pipeline.checkpoints import checkpoint
from fairsid.pipeline.parent import read_pin, warm_parent
from fairsid.pipeline.workspace import Workspace
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.training.policy import choose_policy
from fairsid.training.stages import finetune
from fairsid.training.tuning import Tuning
from fairsid.training.workers import leads_its_machine


def run(workspace: Workspace, output: Path) -> None:
    settings, device, parent = workspace.settings, workspace.device, warm_parent(workspace)
    trained = GenerativeModel.load(workspace.output("train") / "model.safetensors", device)
    items = CodedItems.load(workspace.output("rebalance") / "items.safetensors").to(device)
    tuning = Tuning(
        workspace.before_test, settings.recommend, read_pin(workspace.root).exclude_seen
    )
    correction = settings.debias.correction("train")

    with checkpoint(workspace, "finetune") as path:
        how = settings.train, settings.finetune, correction, path
        model = trained if parent else finetune(trained, items, tuning, *how)
        if not leads_its_machine():
            return
        earlier = parent.bundle.facts if parent else None
        policy = choose_policy(model, trained, tuning, settings.debias, earlier)
        model.save(output / "model.safetensors")
        (output / "policy.json").write_text(policy.model_dump_json(indent=2))
