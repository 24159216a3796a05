"""One more step of the walk, over the test window, which gives the model that is served."""

import shutil
from dataclasses import replace
from pathlib import Path

from fairsid.data.events import ALWAYS
from fairsid.pipeline.stages.rank import walk_on
from fairsid.pipeline.workspace import Workspace
from fairsid.ranking.scorer import Scorer
from fairsid.serving.bundle import AUDITED, Bundle, Weights
from fairsid.serving.store import copy_of
from fairsid.tokenizer.vectors import ItemVectors
from fairsid.training.calibrate import calibrate, can_calibrate
from fairsid.training.outcomes import two_heads, with_outcomes


def run(workspace: Workspace, output: Path) -> None:
    settings, audited = workspace.settings, workspace.output("audit") / "bundle"
    shutil.rmtree(workspace.bundle, ignore_errors=True)
    if not settings.retrain.last_pass_epochs:
        copy_of(audited)(workspace.bundle)
        return
    bundle, later = Bundle.load(audited, workspace.device), workspace.dataset.one_step_later()
    item_ids, policy = later.items["item_id"].combine_chunks(), bundle.facts.policy
    weights = bundle.weights_for(item_ids, ItemVectors.load(workspace.vectors))
    model, walk, outcomes = weights.model, walk_on(later, workspace), weights.calibrator.outcomes
    if not later.facts.window_starts:
        model = walk_on(workspace.dataset, workspace).through_validation(model)
    # A test window with too few clicks leaves the ranker and its probabilities as audited.
    if can_calibrate(later, outcomes):
        ranker, appeal = walk.go_on(model, policy, weights.ranker, ALWAYS), None
        if later.impressions is not None:
            scorer, heads = (
                Scorer.on(later, model, ranker, policy),
                two_heads(settings.calibrate.alpha),
            )
            ranker, appeal = with_outcomes(scorer, later, outcomes, heads)
        scorer = Scorer.on(later, model, ranker, policy, appeal)
        weights = Weights(
            model, ranker, calibrate(scorer, later, outcomes, settings.calibrate)[0], appeal
        )

    workspace.bundle.mkdir()
    bundle.weights.save(workspace.bundle, AUDITED)
    served = replace(weights, model=walk.through_validation(model))
    facts = bundle.facts.model_copy(update={"refitted": True})
    replace(bundle, item_ids=item_ids, weights=served, facts=facts).save(workspace.bundle)
