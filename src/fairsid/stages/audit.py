"""Assemble the bundle, and measure it on the test window."""

import json
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from fairsid.audit.evaluate import audit
from fairsid.audit.plots import write_plots
from fairsid.audit.report import render_report
from fairsid.calibration.calibrator import Calibrator
from fairsid.calibration.examples import Evidence
from fairsid.model.network import GenerativeModel
from fairsid.ranking.appeal import Appeal
from fairsid.ranking.policy import Policy
from fairsid.ranking.ranker import Ranker
from fairsid.recommend.recommender import Recommender
from fairsid.store.bundle import WARM_START, Bundle, BundleFacts, Weights
from fairsid.tensor_files import load_tensors
from fairsid.tokenizer.tokenizer import Tokenizer
from fairsid.training.warm import lineage_of
from fairsid.workspace.parent import warm_parent
from fairsid.workspace.workspace import Workspace


def run(workspace: Workspace, output: Path) -> None:
    dataset = workspace.dataset
    snapshot = workspace.snapshot()
    ranked, calibrated, device = (
        workspace.output("rank"),
        workspace.output("calibrate"),
        workspace.device,
    )
    model = GenerativeModel.load(ranked / "model.safetensors", device)
    policy = Policy.model_validate_json((calibrated / "policy.json").read_bytes())
    tokenizer = Tokenizer.load(workspace.output("rebalance") / "tokenizer.safetensors")
    lineage = lineage_of(tokenizer, model.items, workspace.before_test, warm_parent(workspace))
    facts = BundleFacts(
        policy=policy,
        vector_space=snapshot.vectors.space,
        data=dataset.facts,
        settings=workspace.settings.of_the_model(),
        fairsid_version=version("fairsid"),
        lineage=lineage,
    )
    appeal = ranked / "appeal.safetensors"
    weights = Weights(
        model,
        Ranker.load(ranked / "ranker.safetensors", device),
        Calibrator.load(calibrated / "calibrator.safetensors"),
        Appeal.load(appeal) if appeal.exists() else None,
    )
    earlier = {WARM_START: load_tensors(ranked / "before-validation.safetensors")}
    bundle = Bundle(snapshot.item_ids[: len(model.items)], weights, tokenizer, facts, {}, earlier)

    evidence = Evidence.load(calibrated / "evidence.safetensors")
    result = audit(Recommender(bundle, snapshot), dataset, workspace.findings, evidence)
    replace(bundle, audit=result.model_dump(mode="json")).save(output / "bundle")
    (output / "report.html").write_text(render_report(result, facts, "the candidate"), "utf-8")
    write_plots(result, policy, output / "plots")
    (workspace.root / "metrics.json").write_text(json.dumps(result.metrics(), indent=2) + "\n")
