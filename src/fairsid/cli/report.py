"""`fairsid report`, and the summary that `fairsid run` ends with."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from fairsid.cli.options import Folder, Json, Model
from fairsid.cli.output import print_table

if TYPE_CHECKING:
    from fairsid.audit.results import Verdict


def report(folder: Folder = Path(), model: Model = "champion", as_json: Json = False) -> None:
    """Summarise a model's audit, and write its HTML report."""
    from fairsid.audit.report import render_report
    from fairsid.audit.results import Audit
    from fairsid.pipeline.params import PARAMS
    from fairsid.registry.registry import Registry
    from fairsid.serving.bundle import BundleFacts
    from fairsid.serving.manifest import verify
    from fairsid.serving.store import Store

    store = Store(folder)
    version = store.resolve(model)
    bundle = store.bundle(version)
    # A model that Python saved has been through no gate.
    verdict = Registry(store).describe(version).verdict if (folder / PARAMS).exists() else None
    verify(bundle)
    audit, page = Audit.load(bundle), folder / "reports" / f"version-{version}.html"
    page.parent.mkdir(exist_ok=True)
    page.write_text(render_report(audit, BundleFacts.load(bundle), version, verdict), "utf-8")
    if as_json:
        details = {"report": str(page), "metrics": audit.metrics(), "audit": audit.model_dump()}
        print(
            json.dumps({"version": version, **(verdict.model_dump() if verdict else {}), **details})
        )
    else:
        print_summary(bundle, version, verdict)
        print(f"\nFull report: {page}")


def print_summary(bundle: Path, version: int, verdict: "Verdict | None") -> None:
    from fairsid.audit.results import Audit
    from fairsid.serving.bundle import BundleFacts

    audit, policy = Audit.load(bundle), BundleFacts.load(bundle).policy
    seen = "excluded" if policy.exclude_seen else "included"
    print(f"\nVersion {version}, on {audit.requests:,} test requests, seen items {seen}:\n")
    systems = {"this model": audit.model, "with debiasing off": audit.undebiased} | audit.baselines
    print_table(
        ["", "Recall@10", "NDCG@10", "Popularity bias (DGU)", "Coverage"],
        (
            [name, f"{its.recall:.4f}", f"{its.ndcg:.4f}", f"{its.dgu:.3f}", f"{its.coverage:.0%}"]
            for name, its in systems.items()
        ),
    )
    fit = audit.calibration
    print(
        f"\nProbabilities: observed / expected {fit.observed_over_expected:.2f}, "
        f"log loss {fit.log_loss:.4f} (a constant: {fit.constant_log_loss:.4f})."
    )
    if verdict:
        print("Approved." if verdict.approved else "Rejected.", *verdict.reasons, sep="\n  ")
