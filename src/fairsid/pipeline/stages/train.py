"""Stage one, on the original IDs. A warm run goes on from its parent's weights and IDs."""

from pathlib import Path

from fairsid.model.network import GenerativeModel
from fairsid.pipeline.checkpoints import checkpoint
from fairsid.pipeline.parent import read_pin, warm_parent
from fairsid.pipeline.workspace import Workspace
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.training.debias import DebiasSettings
from fairsid.training.stages import train
from fairsid.training.tuning import Tuning
from fairsid.training.warm import new_and_some_old, rows_in_parent
from fairsid.training.workers import leads_its_machine


def run(workspace: Workspace, output: Path) -> None:
    settings, dataset, device = workspace.settings, workspace.before_test, workspace.device
    items = CodedItems.load(workspace.output("tokenize") / "items.safetensors").to(device)
    trained = items.first(dataset.facts.trained_items)
    tuning = Tuning(dataset, settings.recommend, read_pin(workspace.root).exclude_seen)
    how, learnt, events = settings.train, None, dataset.events.training
    if pinned := warm_parent(workspace):
        parent = pinned.bundle
        model = parent.model.for_items(trained, rows_in_parent(parent, dataset)[: len(trained)])
        how = settings.retrain.of(how)
        learnt = DebiasSettings(**parent.facts.settings["debias"]).correction("train")
        events = new_and_some_old(parent, dataset)
    else:
        model = GenerativeModel(trained, settings.model)
    with checkpoint(workspace, "train") as path:
        model = train(model, items, events, tuning, how, learnt, path)
        if leads_its_machine():
            model.save(output / "model.safetensors")
