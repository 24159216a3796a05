"""Walk forward through the windows before the test, and fit the ranker on them."""

from functools import partial
from pathlib import Path

from fairsid.data.dataset import Dataset
from fairsid.errors import InputError
from fairsid.model.network import GenerativeModel
from fairsid.ranking.policy import BY_ID
from fairsid.ranking.scorer import Scorer
from fairsid.ranking.sources import BASE_LENGTH
from fairsid.stages.outputs import BEFORE_VALIDATION, POLICY, write_policy
from fairsid.training.calibrate import CalibrateSettings, learnable_outcomes
from fairsid.training.outcomes import with_outcomes
from fairsid.training.repeats import excludes_seen
from fairsid.training.walk import Walk
from fairsid.workspace.parent import read_pin, warm_parent
from fairsid.workspace.workspace import Workspace


def run(workspace: Workspace, output: Path) -> None:
    settings, dataset, device = workspace.settings, workspace.before_test, workspace.device
    if dataset.impressions is None and settings.calibrate.alpha != CalibrateSettings().alpha:
        raise InputError("calibrate.alpha has no effect with no impressions. Reset it.")
    outcomes = learnable_outcomes(dataset)
    first = partial(GenerativeModel.load, workspace.output("finetune") / "model.safetensors")
    seen = excludes_seen(dataset, settings.recommend, read_pin(workspace.root).exclude_seen)
    beam = {BY_ID: max(BASE_LENGTH, settings.recommend.beam_width)}
    sources = settings.rank.sources if settings.recipe == "default" else beam
    policy, walk = settings.recommend.policy(seen, sources), walk_on(dataset, workspace)
    if parent := warm_parent(workspace):
        earlier, since = parent.bundle.weights.ranker.to(device), parent.first_new_time
        ranker = walk.go_on(model := first(device), policy, earlier, since)
    else:
        model, ranker = walk.from_the_start(first(device), policy)
    if dataset.impressions is not None:
        scorer, heads = Scorer.on(dataset, model, ranker, policy), settings.calibrate.heads
        ranker, appeal = with_outcomes(scorer, dataset, outcomes, heads)
        appeal.save(output / "appeal.safetensors")
    model.save(output / BEFORE_VALIDATION)
    ranker.save(output / "ranker.safetensors")
    write_policy(policy, output / POLICY)
    # With no windows, validation targets stay out of all that scores the test.
    audited = walk.through_validation(model) if dataset.facts.window_starts else model
    audited.save(output / "model.safetensors")


def walk_on(dataset: Dataset, workspace: Workspace) -> Walk:
    settings = workspace.settings
    training = settings.retrain.over_a_window(settings.train)
    tree_weight = settings.finetune.applied_tree_weight
    return Walk(dataset, settings.rank, training, settings.debias.correction("train"), tree_weight)
