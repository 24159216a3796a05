"""`fairsid init`, and the commands that run its flows."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fairsid.cli.options import (
    AcceptInput,
    EventsFile,
    Folder,
    ImpressionsFile,
    ItemsFile,
    Json,
    Overrides,
    UsersFile,
)
from fairsid.cli.output import command_in

REJECTED = 3


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to make the workspace.")] = Path(),
    events: EventsFile = None,
    items: ItemsFile = None,
    impressions: ImpressionsFile = None,
    users: UsersFile = None,
    ids: Annotated[
        Path | None, Option(help="Semantic IDs that were made elsewhere: an index.json.")
    ] = None,
    sample: Annotated[bool, Option("--sample", help="Use the generated sample shop.")] = False,
    overrides: Overrides = None,
) -> None:
    """Make a workspace: settings, stages, the flow and the service."""
    from fairsid.flow.create import create_workspace
    from fairsid.overrides import parse_overrides

    files = {
        "data.events": events,
        "data.items": items,
        "data.impressions": impressions,
        "data.users": users,
        "data.ids": ids,
    }
    changes = parse_overrides(overrides) | {key: str(path) for key, path in files.items() if path}
    create_workspace(folder, changes, sample=sample)
    print(f"Made a workspace in {folder}" + (", with a generated sample shop." if sample else "."))
    print(f"Its settings are in params.yaml. Train with: {command_in('run', folder)}")


def run(
    folder: Folder = Path(),
    overrides: Overrides = None,
    cold: Annotated[
        bool, Option("--cold", help="Train from scratch, with a new tokenizer and new IDs.")
    ] = False,
    accept_input: AcceptInput = False,
    as_json: Json = False,
) -> None:
    """Train, audit and register a model; if the gate approves, promote and package it."""
    from fairsid.audit.results import Audit
    from fairsid.cli.report import print_summary
    from fairsid.flow.prefect import run_flow
    from fairsid.overrides import parse_overrides
    from fairsid.progress import show_log
    from fairsid.store.store import Store
    from fairsid.workspace.upgrade import require_upgraded

    show_log()
    require_upgraded(folder)
    changes = parse_overrides(overrides)
    outcome = run_flow(folder, "training", changes, cold=cold, accept_input=accept_input)
    version, verdict = outcome.version, outcome.verdict
    bundle, promote = Store(folder).bundle(version), f"models promote {version}"
    if as_json:
        result = {"version": version, "promoted": outcome.promoted, "summary": outcome.summary}
        print(json.dumps(result | verdict.model_dump() | {"metrics": Audit.load(bundle).metrics()}))
    else:
        print_summary(bundle, version, verdict)
        if verdict.doubts_the_log:
            remedy = command_in("refresh --accept-input", folder)
            print(f"\nThe snapshot was left as it was. If the log is right: {remedy}")
        if outcome.promoted:
            print(f"\nServe it with: {command_in('serve', folder)}")
        elif verdict.approved:
            print(f"\n{outcome.summary}\nTo promote it: {command_in(promote, folder)}")
        else:
            print(f'\nTo promote it anyway: {command_in(promote, folder)} --force --reason "why"')
            if Store(folder).champion() is None:
                print(f"To serve the best simple rule: {command_in('models baseline', folder)}")
    raise Exit(0 if verdict.approved else REJECTED)


def refresh(folder: Folder = Path(), accept_input: AcceptInput = False) -> None:
    """Reread the inputs and serve their items and histories, with no training."""
    from fairsid.progress import show_log
    from fairsid.workspace.live.checker import checking_aside

    show_log()
    with checking_aside():
        from fairsid.flow.prefect import run_flow

        run_flow(folder, "refresh", accept_input=accept_input)


def upgrade(folder: Folder = Path()) -> None:
    """Bring the workspace's dvc.yaml, params.yaml and flows up to date, keeping your edits."""
    from fairsid.workspace.lock import locked
    from fairsid.workspace.template import params_path
    from fairsid.workspace.upgrade import upgrade

    with locked(params_path(folder).parent.resolve()):
        changes = upgrade(folder)
    print(*changes or ["The workspace is up to date."], sep="\n")
    if changes:
        print(f"The earlier files end in .before-upgrade. Train with: {command_in('run', folder)}")


def schedule(
    cron: Annotated[str, Option(metavar="EXPR", help='When to train, such as "0 3 * * *".')],
    refresh_cron: Annotated[str | None, Option(metavar="EXPR", help="When to refresh.")] = None,
    scoring_cron: Annotated[
        str | None, Option(metavar="EXPR", help="When to write every user's list.")
    ] = None,
    work_pool: Annotated[
        str | None, Option(metavar="NAME", help="Deploy to this Prefect work pool, and exit.")
    ] = None,
    port: Annotated[int, Option(min=1, max=65535, help="For a Prefect server of its own.")] = 4200,
    folder: Folder = Path(),
) -> None:
    """Serve the flows as Prefect deployments. Times are in data.time_zone."""
    from fairsid.flow.schedule import schedule
    from fairsid.progress import show_log
    from fairsid.workspace.workspace import Workspace

    show_log()
    workspace = Workspace.open(folder)
    crons = {"training": cron, "refresh": refresh_cron, "scoring": scoring_cron}
    schedule(workspace.root, crons, workspace.settings.data.time_zone, work_pool, port)


def stage(name: str, folder: Folder = Path()) -> None:
    """Run one stage, whether or not it is up to date. dvc.yaml calls this."""
    from fairsid.flow.commands import LOG_PREFIX, run_for_dvc
    from fairsid.progress import show_log

    show_log(sys.stdout, LOG_PREFIX)
    raise Exit(run_for_dvc(folder, name))
