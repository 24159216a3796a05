"""Stage two on the rebalanced IDs, then the score's weights and the debiasing strength."""

from functools import partial
from pathlib import Path

from fairsid.model.network import GenerativeModel
from fairsid.pipeline.checkpoints import checkpoint
from fairsid.pipeline.launch import leads_its_machine
from fairsid.pipeline.parent import read_pin, warm_parent
from fairsid.pipeline.workspace import Workspace
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.training.debias import make_fair
from fairsid.training.stages import finetune
from fairsid.training.tuning import Tuning
from fairsid.training.weights import fit_weights
from fairsid.training.workers import Workers


def run(workspace: Workspace, output: Path) -> None:
    settings, device, parent = workspace.settings, workspace.device, warm_parent(workspace)
    Workers(device)  # Each process takes its own GPU before a tensor is put on one.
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
        # Weights fitted to a model that has learnt the correction would undo it.
        if correction.strength and parent:
            weights = parent[1].facts.policy.weights
        else:
            weights = fit_weights(trained if correction.strength else model, tuning)
        policy = tuning.plain_policy.model_copy(update={"weights": weights})
        debias = settings.debias
        if parent and parent[1].facts.settings["debias"] == debias.model_dump():
            kind = parent[1].facts.policy.correction
            debias = debias.model_copy(
                update={"frequencies": kind.frequencies} if kind.strength else {}
            )
        policy = make_fair(policy, partial(tuning.lists, model), tuning, debias)
        model.save(output / "model.safetensors")
        (output / "policy.json").write_text(policy.model_dump_json(indent=2))
