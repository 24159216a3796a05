"""`fairsid init` and `fairsid run`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fairsid.cli.options import EventsFile, Folder, ImpressionsFile, ItemsFile, Json, Overrides

REJECTED = 3


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to make the workspace.")] = Path(),
    events: EventsFile = None,
    items: ItemsFile = None,
    impressions: ImpressionsFile = None,
    sample: Annotated[bool, Option("--sample", help="Use the generated sample shop.")] = False,
    overrides: Overrides = None,
) -> None:
    """Make a workspace: settings, stages, the flow and the service."""
    from fairsid.overrides import parse_overrides
    from fairsid.pipeline.create import create_workspace

    files = {"data.events": events, "data.items": items, "data.impressions": impressions}
    changes = parse_overrides(overrides) | {key: str(path) for key, path in files.items() if path}
    create_workspace(folder, changes, sample=sample)
    print(f"Made a workspace in {folder}" + (", with a generated sample shop." if sample else "."))
    print(f"Its settings are in params.yaml. Train with: {_command('run', folder)}")


def run(folder: Folder = Path(), overrides: Overrides = None, as_json: Json = False) -> None:
    """Train, audit and register a model; if the gate approves, promote and package it."""
    from fairsid.audit.results import Audit
    from fairsid.cli.report import print_summary
    from fairsid.overrides import parse_overrides
    from fairsid.pipeline.run import run_training
    from fairsid.progress import show_log
    from fairsid.serving.store import Store

    show_log()
    version, verdict = run_training(folder, parse_overrides(overrides))
    bundle = Store(folder).bundle(version)
    if as_json:
        metrics = Audit.load(bundle).metrics()
        print(json.dumps({"version": version, **verdict.model_dump(), "metrics": metrics}))
    else:
        print_summary(bundle, version, verdict)
        if verdict.approved:
            print(f"\nServe it with: {_command('serve', folder)}")
        else:
            print(f"\nTo promote it anyway: {_command(f'models promote {version}', folder)}")
    raise Exit(0 if verdict.approved else REJECTED)


def stage(name: str, folder: Folder = Path()) -> None:
    """Run one stage, whether or not it is up to date. dvc.yaml calls this."""
    from fairsid.pipeline.dvc import run_for_dvc
    from fairsid.progress import show_log

    show_log()
    run_for_dvc(folder, name)


def _command(words: str, folder: Path) -> str:
    return f"fairsid {words}" + ("" if folder == Path() else f" -C {shlex.quote(str(folder))}")
