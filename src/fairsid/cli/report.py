"""`fairsid report`, and the summary that `fairsid run` ends with."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fairsid.cli.options import Folder, Json, Model
from fairsid.cli.output import print_table

if TYPE_CHECKING:
    from fairsid.audit.results import ListQuality, Verdict
    from fairsid.registry.registry import Registry
    from fairsid.workspace.workspace import Workspace

WIDTH = 96


@contextmanager
def opened(folder: Path) -> Iterator[tuple["Workspace", "Registry"]]:
    from fairsid.registry.registry import open_registry
    from fairsid.workspace.workspace import Workspace

    workspace = Workspace.for_operations(folder)
    with open_registry(workspace.store, workspace.settings.registry) as registry:
        yield workspace, registry


@contextmanager
def registry_of(folder: Path) -> Iterator["Registry"]:
    """For a command that needs no other setting, whose classes would import torch."""
    from fairsid.registry.registry import open_registry
    from fairsid.registry.settings import RegistrySettings
    from fairsid.store.store import Store
    from fairsid.workspace.template import params_path, yaml_values

    try:
        settings = RegistrySettings.model_validate(yaml_values(params_path(folder))["registry"])
    except (KeyError, ValueError):  # The whole workspace does without, or explains the mistake.
        from fairsid.workspace.workspace import Workspace

        settings = Workspace.for_operations(folder).settings.registry
    with open_registry(Store(folder.resolve()), settings) as registry:
        yield registry


def report(
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Add exposure by a catalogue column.")
    ] = None,
    folder: Folder = Path(),
    model: Model = "champion",
    as_json: Json = False,
) -> None:
    """Summarise a model's audit, and write its HTML report."""
    from fairsid.audit.pages.live import look_at_snapshot
    from fairsid.audit.report import render_report
    from fairsid.audit.results import Audit
    from fairsid.recommend.recommender import Recommender
    from fairsid.store.store import Store
    from fairsid.workspace.template import PARAMS

    store, recommender = Store(folder), Recommender.load(folder, model)
    version, audit = recommender.version, Audit.model_validate(recommender.bundle.audit)
    verdict = None
    if (folder / PARAMS).exists():  # A model that Python saved has been through no gate.
        with registry_of(folder) as registry:
            verdict = registry.describe(version).verdict
    live = look_at_snapshot(recommender, by or [])
    html = render_report(audit, recommender.bundle.facts, f"version {version}", verdict, live)
    page = write_page(folder, f"version-{version}", html)
    if as_json:
        details = {"report": str(page), "metrics": audit.metrics(), "audit": audit.model_dump()}
        judged = verdict.model_dump() if verdict else {}
        print(json.dumps({"version": version, **judged, **details, "exposure_by": live.exposure}))
    else:
        print_summary(store.bundle(version), version, verdict)
        print(f"\nFull report: {page}")


def write_page(folder: Path, name: str, html: str) -> Path:
    page = folder / "reports" / f"{name}.html"
    page.parent.mkdir(exist_ok=True)
    page.write_text(html, "utf-8")
    return page


def print_summary(bundle: Path, version: int, verdict: "Verdict | None") -> None:
    from fairsid.audit.results import CONSTANT, OURS, Audit
    from fairsid.audit.summary import findings, headline
    from fairsid.store.bundle import BundleFacts

    audit, facts = Audit.load(bundle), BundleFacts.load(bundle)
    policy, rule = facts.policy, f', the rule "{facts.baseline}"' if facts.baseline else ""
    print(f"\nVersion {version}{rule}. {headline(audit, verdict)}\n")
    for line in findings(audit):
        print(fill(line, WIDTH, initial_indent="  - ", subsequent_indent="    "))
    seen = "excluded" if policy.exclude_seen else "included"
    print(f"\nOn {audit.requests:,} test requests, seen items {seen}:\n")
    print_lists(
        {"this model": audit.model, "with debiasing off": audit.undebiased} | audit.baselines
    )
    print()
    print_table(
        ["Probability of", "Observed / expected", "Log loss", "A constant's"],
        (
            [
                outcome.outcome,
                f"{outcome.methods[OURS].observed_over_expected:.2f}",
                *(f"{outcome.methods[name].log_loss:.4f}" for name in (OURS, CONSTANT)),
            ]
            for outcome in audit.calibration
        ),
    )
    if verdict:
        print("\nApproved." if verdict.approved else "\nRejected.", *verdict.reasons, sep="\n  ")


def print_lists(systems: "dict[str, ListQuality]") -> None:
    print_table(
        ["", "Recall@10", "NDCG@10", "Demand gap", "Coverage"],
        (
            [
                name,
                f"{quality.recall:.4f}",
                f"{quality.ndcg:.4f}",
                "" if quality.demand_gap is None else f"{quality.demand_gap:.3f}",
                f"{quality.coverage:.0%}",
            ]
            for name, quality in systems.items()
        ),
    )
