"""Assemble the bundle, and measure it on the test window."""

import json
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from fairsid.audit.evaluate import audit
from fairsid.audit.report import render_report
from fairsid.calibration.calibrator import Calibrator
from fairsid.data.findings import DataFindings
from fairsid.pipeline.stages.calibrate import load_finetuned
from fairsid.pipeline.workspace import Workspace
from fairsid.serving.bundle import Bundle, BundleFacts
from fairsid.serving.recommender import Recommender
from fairsid.serving.snapshot import Snapshot
from fairsid.tokenizer.tokenizer import Tokenizer
from fairsid.tokenizer.vectors import ItemVectors


def run(workspace: Workspace, output: Path) -> None:
    dataset = workspace.dataset
    snapshot = Snapshot.of(dataset, ItemVectors.load(workspace.vectors))
    model, policy = load_finetuned(workspace)
    facts = BundleFacts(
        policy=policy,
        vector_space=snapshot.vectors.space,
        data=dataset.facts,
        settings=workspace.settings.model_dump(exclude={"gate"}),
        fairsid_version=version("fairsid"),
    )
    tokenizer = Tokenizer.load(workspace.output("rebalance") / "tokenizer.safetensors")
    calibrator = Calibrator.load(workspace.output("calibrate") / "calibrator.safetensors")
    bundle = Bundle(
        snapshot.item_ids[: len(model.items)], model, tokenizer, calibrator, facts, audit={}
    )

    findings = (workspace.output("validate") / "findings.json").read_bytes()
    result = audit(
        Recommender(bundle, snapshot), dataset, DataFindings.model_validate_json(findings)
    )
    replace(bundle, audit=result.model_dump(mode="json")).save(workspace.bundle)
    (output / "report.html").write_text(render_report(result, facts), "utf-8")
    (workspace.root / "metrics.json").write_text(json.dumps(result.metrics(), indent=2) + "\n")
