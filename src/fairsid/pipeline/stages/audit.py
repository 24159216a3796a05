"""Assemble the bundle, and measure it on the test window."""

import json
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from fairsid.audit.evaluate import audit
from fairsid.audit.plots import write_plots
from fairsid.audit.report import render_report
from fairsid.calibration.calibrator import Calibrator
from fairsid.model.network import GenerativeModel
from fairsid.model.scorer import Policy
from fairsid.pipeline.workspace import Workspace
from fairsid.serving.bundle import Bundle, BundleFacts, load_head
from fairsid.serving.recommender import Recommender
from fairsid.serving.snapshot import Snapshot
from fairsid.tokenizer.tokenizer import Tokenizer
from fairsid.tokenizer.vectors import ItemVectors


def run(workspace: Workspace, output: Path) -> None:
    dataset = workspace.dataset
    snapshot = Snapshot.of(dataset, ItemVectors.load(workspace.vectors))
    calibrated, device = workspace.output("calibrate"), workspace.device
    model = GenerativeModel.load(workspace.output("finetune") / "model.safetensors", device)
    policy = Policy.model_validate_json((calibrated / "policy.json").read_bytes())
    facts = BundleFacts(
        policy=policy,
        vector_space=snapshot.vectors.space,
        data=dataset.facts,
        settings=workspace.settings.model_dump(exclude={"gate"}),
        fairsid_version=version("fairsid"),
    )
    tokenizer = Tokenizer.load(workspace.output("rebalance") / "tokenizer.safetensors")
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
    replace(bundle, audit=result.model_dump(mode="json")).save(workspace.bundle)
    (output / "report.html").write_text(render_report(result, facts, "the candidate"), "utf-8")
    write_plots(result, policy, output / "plots")
    (workspace.root / "metrics.json").write_text(json.dumps(result.metrics(), indent=2) + "\n")
