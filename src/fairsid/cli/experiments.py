"""`fairsid experiment` and `fairsid try`."""

import json
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fairsid.cli.options import Folder, Json
from fairsid.cli.output import command_in, print_table
from fairsid.errors import printable


class Measure(StrEnum):
    clicks = "clicks"
    purchases = "purchases"
    revenue = "revenue"


def experiment(
    name: Annotated[
        str | None,
        Argument(metavar="[NAME]", help="Its label or its arms. By default, the latest."),
    ] = None,
    folder: Folder = Path(),
    metric: Annotated[
        Measure, Option(help="What decides. Choose it before the test.")
    ] = Measure.clicks,
    smallest_gain: Annotated[
        float, Option(min=0.001, max=1, help="The least change that matters, as a share.")
    ] = 0.05,
    exposure_log: Annotated[
        list[Path] | None, Option(metavar="DIR", help="A further log, such as a replica's.")
    ] = None,
    out: Annotated[Path | None, Option(help="Where to write the page.")] = None,
    as_json: Json = False,
) -> None:
    """Read out an A/B test: its figures, a verdict and a page. Look as often as you like."""
    from fairsid.experiment.verdict import METRICS, as_figure, as_gain
    from fairsid.operations.experiments import report_experiment
    from fairsid.workspace.workspace import Workspace

    workspace = Workspace.for_operations(folder)
    readout, page = report_experiment(
        workspace, name, metric.value, smallest_gain, exposure_log or [], out
    )
    if as_json:
        return print(json.dumps(readout.model_dump() | {"page": str(page)}))
    arms, span = readout.arms, f"from {readout.start} to {readout.end} UTC"
    print(printable(f"Test {readout.experiment}: {readout.users:,} users, {span}.\n"))
    rows = [
        ["version", *(arm.model for arm in arms)],
        ["users", *(f"{arm.users:,} ({arm.users / readout.users:.1%})" for arm in arms)],
        ["planned", *(f"{arm.planned_share:.1%}" for arm in arms)],
    ]
    for measure in METRICS:
        rows.append([f"{measure} per user", *(as_figure(arm.per_user[measure]) for arm in arms)])
        rows.append(["  gain over A", "", *(as_gain(arm.gains[measure]) for arm in arms[1:])])
    rows.append(["demand gap", *(as_figure(arm.demand_gap) for arm in arms)])
    print_table(["", *(arm.arm for arm in arms)], rows)
    print("", *readout.verdict, sep="\n")
    if readout.other_experiments:
        print(printable(f"Other tests in the log: {'; '.join(readout.other_experiments)}"))
    print(f"The page is {page}")


def try_(
    folder: Folder = Path(),
    options: Annotated[
        list[str] | None, Option("--set", metavar="KEY=A,B", help="Values to try. Repeatable.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare settings on validation data, as DVC experiments. Nothing is kept or promoted."""
    from fairsid.flow.trials import TRIALS, as_written, combinations, try_settings
    from fairsid.progress import show_log

    show_log()
    trials = try_settings(folder, combinations(options or ()))
    trials.sort(key=lambda trial: -trial.figures.ndcg if trial.figures else 1)
    if as_json:
        print(json.dumps([trial.model_dump() for trial in trials]))
        raise Exit(0 if trials[0].figures else 1)
    rows = []
    for trial in trials:
        cells, its = ["failed", "", "", ""], trial.figures
        if its:
            cells = [f"{its.ndcg:.4f}", f"{its.ndcg_low:.4f} to {its.ndcg_high:.4f}"]
            cells += [f"{its.recall:.4f}", f"{its.demand_gap:.3f}"]
        values = map(as_written, trial.settings.values())
        rows.append([trial.name, *values, *cells, "current" if trial.is_current else ""])
    figures = "NDCG@10", "95% interval", "Recall@10", "demand gap"
    print_table(["experiment", *trials[0].settings, *figures, ""], rows)
    for trial in trials:
        if trial.error:
            print(printable(f"{trial.name}: {trial.error}"))
    if not (best := trials[0].figures):
        raise Exit(1)
    changes = (f"{key}={as_written(value)}" for key, value in trials[0].settings.items())
    run = " ".join(["run", *(f"--set {shlex.quote(change)}" for change in changes)])
    print(
        f"\nOn {best.requests:,} validation requests. params.yaml and the champion are unchanged."
    )
    print(f"To train the first: {command_in(run, folder)}")
    print(f"To see them in DVC: dvc --cd {shlex.quote(str(folder / TRIALS))} exp show")
