"""Assemble the bundle, measure it on the test window, and then let it learn from that window."""

import json
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from fairsid.audit.evaluate import audit
from fairsid.audit.plots import write_plots
from fairsid.audit.report import render_report
from fairsid.calibration.calibrator import Calibrator
from fairsid.model.network import GenerativeModel
from fairsid.model.policy import Policy
from fairsid.pipeline.parent import warm_parent
from fairsid.pipeline.workspace import Workspace
from fairsid.serving.bundle import Bundle, BundleFacts, load_head
from fairsid.serving.recommender import Recommender
from fairsid.tokenizer.tokenizer import Tokenizer
from fairsid.training.last_pass import with_last_pass
from fairsid.training.warm import lineage_of


def run(workspace: Workspace, output: Path) -> None:
    dataset = workspace.dataset
    snapshot = workspace.snapshot()
    calibrated, device = workspace.output("calibrate"), workspace.device
    model = GenerativeModel.load(workspace.output("finetune") / "model.safetensors", device)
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
    calibrator = Calibrator.load(calibrated / "calibrator.safetensors")
    bundle = Bundle(
        snapshot.item_ids[: len(model.items)],
        model,
        tokenizer,
        calibrator,
        facts,
        {},
        load_head(calibrated, device),
    )

    result = audit(Recommender(bundle, snapshot), dataset, workspace.findings)
    bundle, settings = replace(bundle, audit=result.model_dump(mode="json")), workspace.settings
    if epochs := settings.retrain.last_pass_epochs:
        how = settings.train.model_copy(update={"max_epochs": epochs})
        bundle = with_last_pass(bundle, snapshot, dataset, how, settings.debias.correction("train"))
    bundle.save(workspace.bundle)
    (output / "report.html").write_text(render_report(result, facts, "the candidate"), "utf-8")
    write_plots(result, policy, output / "plots")
    (workspace.root / "metrics.json").write_text(json.dumps(result.metrics(), indent=2) + "\n")
