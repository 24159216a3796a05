"""Make a version of a simple rule, for when no trained model beats it."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from fairsid.audit.baselines import rule_scorer, rules_for
from fairsid.audit.evaluate import audit
from fairsid.audit.results import Audit
from fairsid.errors import InputError
from fairsid.ranking.scorer import Scorer
from fairsid.recommend.recommender import Recommender
from fairsid.release.promotion import register
from fairsid.store.bundle import Bundle, BundleFacts, Weights
from fairsid.store.manifest import is_sound
from fairsid.training.calibrate import calibrate
from fairsid.workspace.workspace import Workspace


def register_baseline(workspace: Workspace, name: str | None) -> int:
    """From the last run's data, with probabilities and an audit. name: by default the best."""
    if not (
        workspace.has_dataset
        and is_sound(workspace.bundle)
        and BundleFacts.load(workspace.bundle).data == workspace.dataset.facts
    ):
        raise InputError("A baseline is measured on a run's data. Finish `fairsid run` first.")
    trained = Bundle.load(workspace.bundle, workspace.device, audited=True)
    rules, dataset = rules_for(trained.facts.policy.exclude_seen), workspace.before_test
    name = name.casefold() if name else Audit(**trained.audit).best_baseline.rival
    if name not in rules:
        names = ", ".join(f'"{rule}"' for rule in rules)
        raise InputError(f'There is no baseline "{name}". Choose from {names}.')
    model = trained.model
    scorer = Scorer.on(dataset, model, trained.weights.ranker, trained.facts.policy)
    scorer, outcomes = rule_scorer(scorer, [rules[name]]), trained.calibrator.outcomes[:1]
    calibrator, evidence = calibrate(scorer, dataset, outcomes, workspace.settings.calibrate)
    changes = {"policy": scorer.policy, "baseline": name, "refitted": False}
    facts = trained.facts.model_copy(update=changes | {"audited_policy": None, "lineage": None})
    bundle = replace(
        trained, weights=Weights(model, scorer.ranker, calibrator), facts=facts, earlier={}
    )
    served = Recommender(bundle, workspace.snapshot())
    result = audit(served, workspace.dataset, workspace.findings, evidence)
    with TemporaryDirectory(dir=workspace.scratch) as scratch:
        replace(bundle, audit=result.model_dump(mode="json")).save(Path(scratch))
        return register(workspace, Path(scratch))
