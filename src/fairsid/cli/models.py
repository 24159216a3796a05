"""`fairsid models`: the registry."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from fairsid.cli.options import Folder, Json
from fairsid.cli.output import command_in, print_result, print_table
from fairsid.cli.report import opened, print_summary, registry_of

if TYPE_CHECKING:
    from fairsid.registry.registry import Registry
    from fairsid.workspace.workspace import Workspace

app = Typer(help="The registry of model versions.", no_args_is_help=True)
Named = Annotated[str, Argument(metavar="V", help="A number, champion or latest.")]
Reason = Annotated[str, Option(help="Why. It goes into the log.")]
HEADLINES = {"recall_at_10": "Recall@10", "ndcg_at_10": "NDCG@10", "demand_gap": "Demand gap"}
VERDICTS = {True: "approved", False: "rejected", None: "not judged"}


@app.command("list")
def list_models(folder: Folder = Path(), as_json: Json = False) -> None:
    """Every version, with its verdict and headline figures."""
    with registry_of(folder) as registry:
        entries = list(map(registry.describe, registry.store.versions()))
    if as_json:
        print(json.dumps([entry.model_dump(mode="json") for entry in entries]))
        return
    if not entries:
        print("No model yet. Train one with `fairsid run`.")
        return
    print_table(
        ["Version", "", "Created (UTC)", "Gate", *HEADLINES.values(), ""],
        (
            [
                entry.version,
                "champion" if entry.champion else "withdrawn" if entry.withdrawn else "",
                f"{entry.created:%Y-%m-%d %H:%M}",
                VERDICTS[entry.verdict.approved if entry.verdict else None],
                *(f"{entry.metrics[n]:.4f}" if n in entry.metrics else "" for n in HEADLINES),
                entry.origin.get("baseline", ""),
            ]
            for entry in entries
        ),
    )
    if registry.log.pause:
        print("\nA rollback has paused automatic promotion. End that with `fairsid models resume`.")


@app.command()
def show(model: Named = "champion", folder: Folder = Path(), as_json: Json = False) -> None:
    """A version's lineage: its data, settings, code, figures, verdict and history."""
    from fairsid.release.versions import changed_settings, lineage

    with opened(folder) as (workspace, registry):
        found = lineage(registry, workspace.store.resolve(model))
    if as_json:
        print(json.dumps(found))
        return
    verdict, tokenizer = found["verdict"] or {}, found["lineage"] or {}
    parent = tokenizer.get("parent")
    print(f"Version {found['version']}" + (", the champion" if found["champion"] else ""))
    start = f"warm, from version {parent}" if parent else "from scratch"
    sections = {
        "Origin": {"created": found["created"], "start": start, **found["origin"]},
        "Data": found["data"]["hashes"]
        | {f"{k} events": n for k, n in found["data"]["events"].items()},
        "Settings that are not the default": changed_settings(None, found["settings"]),
        "Figures": {name: f"{value:.4f}" for name, value in found["metrics"].items()},
    }
    for title, rows in sections.items():
        print(f"\n{title}")
        print_table(None, rows.items())
    print(f"\nGate: {VERDICTS[verdict.get('approved')]}", *verdict.get("reasons", ()), sep="\n  ")
    if found["log"]:
        print("\nLog")
        _print_log(found["log"])


@app.command()
def compare(
    first: Named, second: Named = "champion", folder: Folder = Path(), as_json: Json = False
) -> None:
    """Two versions: their own audits, their settings, and both on today's test window."""
    from fairsid.release.versions import changed_settings, head_to_head, lineage

    with opened(folder) as (workspace, registry):
        ours, theirs = (lineage(registry, workspace.store.resolve(v)) for v in (first, second))
    pairs = (theirs["settings"], ours["settings"]), (ours["settings"], theirs["settings"])
    mine, others = (changed_settings(*pair) for pair in pairs)
    settings = {name: [mine.get(name), others.get(name)] for name in mine | others}
    duel = head_to_head(workspace, ours["version"], theirs["version"])
    if as_json:
        together = duel and duel.model_dump()
        print(
            json.dumps({"versions": [ours, theirs], "settings": settings, "same_window": together})
        )
        return
    shared = [name for name in ours["metrics"] if name in theirs["metrics"]]
    figures = [
        [name, *(f"{version['metrics'][name]:.4f}" for version in (ours, theirs))]
        for name in shared
    ]
    heading = ["", *(f"Version {version['version']}" for version in (ours, theirs))]
    print_table(heading, figures + [[name, *values] for name, values in settings.items()])
    if ours["data"]["hashes"] != theirs["data"]["hashes"]:
        print("\nThose figures come from different data.")
    if duel:
        print(
            f"\nVersion {ours['version']}, on {duel.accuracy.requests:,} of today's test requests:"
        )
        print(f"  {duel.accuracy.sentence()}")
        print(f"  Demand gap: {duel.demand_gap:.3f} against {duel.rival_demand_gap:.3f}.")
    else:
        print("\nThe workspace has no test request that is new to both.")


@app.command()
def baseline(
    name: Annotated[str | None, Argument(help="By default, the most accurate.")] = None,
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """Register a simple rule as a version, and judge it. `promote` then serves it."""
    from fairsid.release.baseline import register_baseline
    from fairsid.release.promotion import gate
    from fairsid.workspace.lock import locked
    from fairsid.workspace.workspace import Workspace

    workspace = Workspace.open(folder)
    with locked(workspace.root):
        verdict = gate(workspace, version := register_baseline(workspace, name))
    if as_json:
        print(json.dumps({"version": version} | verdict.model_dump()))
    else:
        print_summary(workspace.store.bundle(version), version, verdict)
        words = f"models promote {version}" + ' --force --reason "why"' * (not verdict.approved)
        print(f"\nTo serve it: {command_in(words, folder)}")


@app.command()
def promote(
    model: Named,
    force: Annotated[bool, Option("--force", help="Even if the gate rejected it.")] = False,
    reason: Reason = "",
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """Make a version the champion, and package it. Forcing one needs a reason."""
    with opened(folder) as (workspace, registry):
        registry.promote(version := workspace.store.resolve(model), reason, force=force)
    _announce(workspace, version, "", as_json)


@app.command()
def rollback(
    model: Annotated[str | None, Argument(metavar="V", help="By default, the one before.")] = None,
    reason: Reason = "",
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """Go back to an earlier champion, and pause automatic promotion."""
    with opened(folder) as (workspace, registry):
        version = registry.roll_back(workspace.store.resolve(model) if model else None, reason)
    _announce(workspace, version, "\nRuns promote nothing until `fairsid models resume`.", as_json)


@app.command()
def resume(reason: Reason = "", folder: Folder = Path(), as_json: Json = False) -> None:
    """Let runs promote again after a rollback."""
    with registry_of(folder) as registry:
        registry.resume(reason)
    print_result({"paused": False}, "Automatic promotion is on.", as_json)


@app.command()
def delete(
    models: Annotated[list[str], Argument(metavar="V...")],
    reason: Reason = "",
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """Delete versions and their Bentos. The champion cannot be deleted."""
    with opened(folder) as (workspace, registry):
        _delete(workspace, registry, list(map(workspace.store.resolve, models)), reason, as_json)


@app.command()
def prune(
    keep: Annotated[int, Option(min=0, help="How many of the newest versions to keep.")],
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """Delete old versions, but never the champion or the one that a rollback would restore."""
    with opened(folder) as (workspace, registry):
        reason = f"Pruned to the newest {keep}."
        _delete(workspace, registry, registry.older_than_the_last(keep), reason, as_json)


@app.command()
def log(folder: Folder = Path(), as_json: Json = False) -> None:
    """Who promoted, rolled back or deleted what, when and why."""
    with registry_of(folder) as registry:
        changes = [change.model_dump(mode="json") for change in registry.log.changes]
    print(json.dumps(changes)) if as_json else _print_log(changes)


def _print_log(changes: list[dict[str, Any]]) -> None:
    rows = (
        [
            c["time"],
            c["action"],
            c["version"],
            c["by"] + (" (flow)" if c["automatic"] else ""),
            c["reason"],
        ]
        for c in changes
    )
    print_table(["Time", "Action", "Version", "By", "Reason"], rows)


def _announce(workspace: "Workspace", version: int, note: str, as_json: bool) -> None:
    from fairsid.release.package import package

    bento = package(workspace) if workspace.store.current("snapshot") else None
    packed = f"Its Bento is {bento}." if bento else "Serving it needs `fairsid refresh`."
    text = f"Version {version} is the champion. {packed}{note}"
    print_result({"champion": version, "bento": bento}, text, as_json)


def _delete(
    workspace: "Workspace", registry: "Registry", versions: list[int], reason: str, as_json: bool
) -> None:
    from fairsid.release.package import remove_bentos

    registry.delete(versions, reason)
    remove_bentos(workspace, versions)
    text = f"Deleted {', '.join(map(str, versions)) or 'nothing'}."
    print_result({"deleted": versions}, text, as_json)
