"""Compare settings as DVC experiments, in a copy of the workspace that has no registry."""

import json
import logging
import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML, YAMLError
from scmrepo.git import Git

from fairsid.errors import FairsidError, InputError
from fairsid.files import replace_text
from fairsid.flow.commands import running_commands
from fairsid.flow.dvc import wire_up
from fairsid.flow.orphans import no_orphans
from fairsid.flow.trial_stage import FIGURES, Figures
from fairsid.overrides import parse_overrides
from fairsid.workspace.forgotten import FORGOTTEN, KEY_FILE
from fairsid.workspace.lock import locked
from fairsid.workspace.params import read_params
from fairsid.workspace.parent import read_pin
from fairsid.workspace.settings import flatten
from fairsid.workspace.template import PARAMS, PIPELINE, read_yaml, yaml_for_editing
from fairsid.workspace.upgrade import require_upgraded
from fairsid.workspace.workspace import Workspace

MAX_TRIALS = 64
TRIALS = ".fairsid/trials"
OTHER_REQUESTS = ("data", "split", "objective")
NO_PART = ("retrain", "launch", "intake", "gate", "registry", "serve")
STAGE = {
    "cmd": f"{shlex.quote(sys.executable)} -P -m fairsid.flow.trial_stage {FIGURES}",
    "deps": ["artifacts/validate/dataset", "artifacts/rank", "artifacts/calibrate"],
    "params": ["seed", "device", "debias", {"code.json": ["balance"]}],
    "metrics": [{FIGURES: {"cache": False}}],
}

logger = logging.getLogger(__name__)


class Trial(BaseModel):
    name: str  # Of its DVC experiment.
    settings: dict[str, Any]
    is_current: bool  # Whether params.yaml has these values.
    figures: Figures | None = None
    error: str | None = None


def combinations(assignments: Iterable[str]) -> list[dict[str, Any]]:
    """Of each KEY=A,B. A value with a comma goes in brackets or quotes."""
    options: dict[str, list[Any]] = {}
    for assignment in assignments:
        [key], text = parse_overrides([assignment]), assignment.partition("=")[2]
        if (section := key.split(".")[0]) in OTHER_REQUESTS:
            raise InputError(f"{key} changes the validation requests, so no figures would compare.")
        if section in NO_PART:
            raise InputError(f"{key} has no effect on a trial, which trains from scratch.")
        try:
            values = YAML(typ="safe").load(f"[{text}]")
        except YAMLError:
            values = []
        if not values:
            raise InputError(f'"{assignment}" is no list of values. Write it as KEY=A,B.')
        own = options.setdefault(key, [])
        own += [value for n, value in enumerate(values) if value not in own + values[:n]]
    if not options:
        raise InputError("Name what to try, as in --set debias.budget=0.02,0.1.")
    every: list[dict[str, Any]] = []
    for values in product(*options.values()):
        if len(every) == MAX_TRIALS:
            raise InputError(f"These are over {MAX_TRIALS} combinations. Try fewer at a time.")
        every.append(dict(zip(options, values, strict=True)))
    return every


def try_settings(folder: Path, changes: list[dict[str, Any]]) -> list[Trial]:
    """Stages that two trials share run once. One that fails does not stop the others."""
    workspace = Workspace.open(folder)
    require_upgraded(workspace.root)
    texts = [read_params(workspace.root, its) for its in changes]  # Any mistake shows at once.
    current, trials = flatten(workspace.settings.model_dump()), []
    with locked(workspace.root), no_orphans():
        home = _copy_of(workspace)
        for number, (its, (settings, params)) in enumerate(zip(changes, texts, strict=True), 1):
            logger.info("Trial %d of %d: %s", number, len(changes), as_options(its))
            is_current = flatten(settings.model_dump()) == current
            trial = Trial(name=f"trial-{number}", settings=its, is_current=is_current)
            replace_text(home / PARAMS, params)
            trial.error = _run(Workspace(home, settings), trial.name)
            if trial.error is None:
                trial.figures = Figures.model_validate_json((home / FIGURES).read_bytes())
            trials.append(trial)
    return trials


def as_options(changes: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={as_written(value)}" for key, value in changes.items())


def as_written(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _copy_of(workspace: Workspace) -> Path:
    """With a Git repository and a DVC cache of its own, which the next `try` replaces."""
    root, home = workspace.root, workspace.root / TRIALS
    shutil.rmtree(home, ignore_errors=True)
    (home / ".dvc").mkdir(parents=True)
    (home / ".dvc" / "config").write_text("[core]\nanalytics = false\ncheck_update = false\n")
    for name in _inputs(workspace):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        if root / name == workspace.text_cache:
            (home / name).symlink_to(root / name)
        elif (root / name).is_dir():
            shutil.copytree(root / name, home / name, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(root / name, home / name)
    with suppress(OSError):  # It only spares the stages that the last run has done.
        shutil.copytree(root / ".dvc" / "cache", home / ".dvc" / "cache", copy_function=os.link)
    pipeline = read_yaml(root / PIPELINE)
    pipeline["stages"]["trial"] = STAGE
    pipeline.pop("plots", None)
    yaml_for_editing().dump(pipeline, home / PIPELINE)
    (home / ".gitignore").write_text("/*/\n")
    wire_up(Workspace(home, workspace.settings))
    with Git.init(str(home)) as git:
        config = git.dulwich.repo.get_config()  # DVC commits each experiment.
        config.set(b"user", b"name", b"fairsid")
        config.set(b"user", b"email", b"fairsid@localhost")
        config.write_to_path()
        git.add([path.name for path in home.iterdir() if path.is_file()])
        git.dulwich.repo.get_worktree().commit(
            b"The workspace as it was", b"fairsid <fairsid@localhost>", no_verify=True, sign=False
        )
    return home


def _inputs(workspace: Workspace) -> Iterator[str]:
    workspace.text_cache.mkdir(exist_ok=True)
    cache = str(workspace.text_cache.relative_to(workspace.root))
    names = [PARAMS, ".dvcignore", FORGOTTEN, KEY_FILE, "data", "expectations", cache]
    if read_pin(workspace.root).version is None:  # The last run was from scratch, as a trial is.
        names.append("parent")
    for name in names:
        if (workspace.root / name).exists():
            yield name


def _run(workspace: Workspace, name: str) -> str | None:
    """Why it failed, if it did."""
    try:
        with running_commands(workspace) as (repo, _):
            repo.experiments.run(["trial"], name=name)
    except FairsidError as error:
        return str(error)
    return None
