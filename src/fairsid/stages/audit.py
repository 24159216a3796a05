"""Measure the model on the test window, and assemble the bundle."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from fairsid.audit.evaluate import audit
from fairsid.audit.plots import write_plots
from fairsid.audit.report import render_report
from fairsid.calibration.examples import Evidence
from fairsid.recommend.recommender import Recommender
from fairsid.stages.outputs import (
    BEFORE_VALIDATION,
    POLICY,
    SERVED_POLICY,
    audited_bundle,
    read_policy,
)
from fairsid.store.bundle import AUDITED, WARM_START, Weights
from fairsid.tensor_files import load_tensors
from fairsid.training.warm import lineage_of
from fairsid.workspace.parent import warm_parent
from fairsid.workspace.workspace import Workspace


def run(workspace: Workspace, output: Path) -> None:
    snapshot, balanced = workspace.snapshot(), workspace.output("balance")
    bundle = audited_bundle(workspace, policy := read_policy(balanced / POLICY))
    evidence = Evidence.load(workspace.output("calibrate") / "evidence.safetensors")
    result = audit(Recommender(bundle, snapshot), workspace.dataset, workspace.findings, evidence)

    shutil.rmtree(workspace.bundle, ignore_errors=True)
    parent, items = warm_parent(workspace), bundle.model.items
    changes = {"lineage": lineage_of(bundle.tokenizer, items, workspace.before_test, parent)}
    facts = bundle.facts.model_copy(update=changes)
    if (workspace.output("refit") / "model.safetensors").exists():
        workspace.bundle.mkdir()
        bundle.weights.save(workspace.bundle, AUDITED)
        served = Weights.load(workspace.output("refit"), workspace.device)
        bundle = replace(bundle, item_ids=snapshot.item_ids, weights=served)
        policies = {"policy": read_policy(balanced / SERVED_POLICY), "audited_policy": policy}
        facts = facts.model_copy(update=policies | {"refitted": True})
    earlier = {WARM_START: load_tensors(workspace.output("rank") / BEFORE_VALIDATION)}
    bundle = replace(bundle, facts=facts, audit=result.model_dump(mode="json"), earlier=earlier)
    bundle.save(workspace.bundle)

    (output / "report.html").write_text(render_report(result, facts, "the candidate"), "utf-8")
    write_plots(result, facts.policy, output / "plots")
    (workspace.root / "metrics.json").write_text(json.dumps(result.metrics(), indent=2) + "\n")
