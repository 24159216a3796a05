"""Stage two on the rebalanced IDs, then the score's weights and the debiasing strength."""

from functools import partial
from pathlib import Path

from fairsid.model.network import GenerativeModel
from fairsid.pipeline.workspace import Workspace
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.training.debias import make_fair
from fairsid.training.stages import finetune
from fairsid.training.tuning import Tuning
from fairsid.training.weights import fit_weights


def run(workspace: Workspace, output: Path) -> None:
    settings, device = workspace.settings, workspace.device
    trained = GenerativeModel.load(workspace.output("train") / "model.safetensors", device)
    items = CodedItems.load(workspace.output("rebalance") / "items.safetensors").to(device)
    tuning = Tuning(workspace.before_test, settings.recommend)

    correction = settings.debias.correction("train")
    model = finetune(trained, items, tuning, settings.train, settings.finetune, correction)
    # Weights fitted to a model that has learnt the correction would undo it.
    weights = fit_weights(trained if correction.strength else model, tuning)
    policy = tuning.plain_policy.model_copy(update={"weights": weights})
    policy = make_fair(policy, partial(tuning.lists, model), tuning, settings.debias)
    model.save(output / "model.safetensors")
    (output / "policy.json").write_text(policy.model_dump_json(indent=2))
