"""Stage one, on the original IDs. A warm run goes on from its parent's weights and IDs."""

from pathlib import Path

from fairsid.stages.agreement import require_agreement
from fairsid.stages.checkpoints import checkpoint
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.training.debias import DebiasSettings
from fairsid.training.generator.kinds import kind_for
from fairsid.training.generator.stopping import Stopping
from fairsid.training.generator.two_stages import FinetuneSettings, TrainedPart, train
from fairsid.training.generator.workers import is_local_leader
from fairsid.training.warm import new_and_some_old, rows_in_parent
from fairsid.workspace.parent import warm_parent
from fairsid.workspace.workspace import Workspace


def run(workspace: Workspace, output: Path) -> None:
    require_agreement(workspace, "train")
    settings, dataset, device = workspace.settings, workspace.before_test, workspace.device
    part = TrainedPart(
        CodedItems.load(workspace.output("tokenize") / "items.safetensors").to(device)
    )
    settings.check_levels(len(part.items.origins))
    how, learnt, events, stopping = settings.train, None, dataset.first_events, None
    tree_weight = 0.0
    if pinned := warm_parent(workspace):
        parent = pinned.bundle
        model = parent.model.for_items(
            part.items, rows_in_parent(parent, dataset)[part.chosen.cpu()]
        )
        how = settings.retrain.of(how)
        learnt = DebiasSettings(**parent.facts.settings["debias"]).correction("train")
        tree_weight = FinetuneSettings(**parent.facts.settings["finetune"]).applied_tree_weight
        events = new_and_some_old(parent, dataset)
    else:
        model = kind_for(settings.recipe).model(part.items, settings.model)
        stopping = Stopping(dataset, settings.recommend)
    with checkpoint(workspace, "train") as path:
        model = train(model, part, events, stopping, how, learnt, path, tree_weight)
        if is_local_leader():
            model.save(output / "model.safetensors")
