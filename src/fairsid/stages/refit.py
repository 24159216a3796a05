"""One more step of the walk, over the test window, which gives the model that is served."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

from fairsid.data.events import ALWAYS
from fairsid.model.network import GenerativeModel
from fairsid.ranking.scorer import Scorer
from fairsid.stages.outputs import (
    BEFORE_VALIDATION,
    POLICY,
    audited_bundle,
    read_policy,
    write_policy,
)
from fairsid.stages.rank import walk_on
from fairsid.store.bundle import Weights
from fairsid.tokenizer.vectors import ItemVectors
from fairsid.training.calibrate import calibrate, can_calibrate
from fairsid.training.outcomes import with_outcomes
from fairsid.workspace.workspace import Workspace


def run(workspace: Workspace, output: Path) -> None:
    settings = workspace.settings
    shutil.rmtree(output)  # Later stages go by which files are here.
    output.mkdir()
    policy = read_policy(workspace.output("calibrate") / POLICY)
    write_policy(policy, output / POLICY)
    if not settings.retrain.last_pass_epochs:
        return
    bundle, later = audited_bundle(workspace, policy), workspace.dataset.one_step_later()
    item_ids = later.items["item_id"].combine_chunks()
    vectors, walk = ItemVectors.load(workspace.vectors), walk_on(later, workspace)
    weights = bundle.weights_for(item_ids, vectors)
    model, outcomes, by_time = weights.model, weights.calibrator.outcomes, later.facts.window_starts

    def stored(path: Path) -> GenerativeModel:
        its = replace(bundle.weights, model=GenerativeModel.load(path, workspace.device))
        return replace(bundle, weights=its).weights_for(item_ids, vectors).model

    if not by_time:
        model = walk_on(workspace.dataset, workspace).through_validation(model)
    # A test window with too few clicks leaves the ranker and its probabilities as audited.
    if can_calibrate(later, outcomes):
        if by_time and not workspace.is_warm and not policy.by_id:
            # Over every window again, since a ranker that only goes on forgets the earlier ones.
            first = workspace.output("finetune") / "model.safetensors"
            last = (
                partial(stored, workspace.output("rank") / BEFORE_VALIDATION),
                lambda: weights.model,
            )
            model, ranker = walk.from_the_start(stored(first), policy, last)
        else:
            ranker = walk.go_on(model, policy, weights.ranker, ALWAYS)
        appeal = None
        if later.impressions is not None:
            scorer, heads = Scorer.on(later, model, ranker, policy), settings.calibrate.heads
            ranker, appeal = with_outcomes(scorer, later, outcomes, heads)
        scorer = Scorer.on(later, model, ranker, policy, appeal)
        calibrator = calibrate(scorer, later, outcomes, settings.calibrate)[0]
        weights = Weights(model, ranker, calibrator, appeal)
        model.save(output / BEFORE_VALIDATION)
    replace(weights, model=walk.through_validation(model)).save(output)
