"""`fairsid models`: the registry."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from fairsid.cli.options import Folder, Json
from fairsid.cli.output import print_table

app = Typer(help="The registry of model versions.", no_args_is_help=True)


@app.command("list")
def list_models(folder: Folder = Path(), as_json: Json = False) -> None:
    """Every version, with its verdict and headline figures."""
    from fairsid.pipeline.params import params_path
    from fairsid.registry.registry import Registry
    from fairsid.serving.store import Store

    params_path(folder)
    store = Store(folder)
    entries = list(map(Registry(store).describe, store.versions())) if store.versions() else []
    if as_json:
        print(json.dumps([entry.model_dump(mode="json") for entry in entries]))
        return
    if not entries:
        print("No model yet. Train one with `fairsid run`.")
        return
    verdicts = {True: "approved", False: "rejected", None: "not judged"}
    print_table(
        ["Version", "", "Created (UTC)", "Gate", "Recall@10", "NDCG@10", "DGU"],
        (
            [
                entry.version,
                "champion" if entry.champion else "withdrawn" if entry.withdrawn else "",
                f"{entry.created:%Y-%m-%d %H:%M}",
                verdicts[entry.verdict.approved if entry.verdict else None],
                *(f"{entry.metrics[name]:.4f}" for name in ("recall_at_10", "ndcg_at_10", "dgu")),
            ]
            for entry in entries
        ),
    )


@app.command()
def promote(
    model: Annotated[str, Argument(metavar="V", help="A number, or latest.")],
    folder: Folder = Path(),
) -> None:
    """Make a version the champion and package it, whatever the gate said."""
    from fairsid.pipeline.lock import locked
    from fairsid.pipeline.package import package
    from fairsid.pipeline.workspace import Workspace
    from fairsid.registry.registry import Registry

    workspace = Workspace.open(folder)
    version = workspace.store.resolve(model)
    with locked(workspace.root):
        Registry(workspace.store).overrule(version)
        print(f"Version {version} is the champion. Its Bento is {package(workspace, version)}.")
