"""Make a workspace ready for DVC, and run stages through it."""

import json
import logging
import os
import subprocess
import sys
import sysconfig
import time
from contextlib import chdir, suppress
from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from fairsid.errors import FairsidError, InputError, TransientError
from fairsid.files import replace_text
from fairsid.stages import run_stage
from fairsid.stages.code_hashes import stage_hashes
from fairsid.training.generator.launch import SHARED_STAGES, launch
from fairsid.training.generator.workers import Workers, is_local_leader
from fairsid.workspace.forgotten import FORGOTTEN, Forgotten
from fairsid.workspace.params import read_yaml
from fairsid.workspace.parent import Pin, write_pin
from fairsid.workspace.sources import keep_exports_from_dvc
from fairsid.workspace.template import PIPELINE, STAGES
from fairsid.workspace.upgrade import require_upgraded
from fairsid.workspace.workspace import Workspace

# DVC hides a stage's exit status, so a stage that knows why it stopped says so in this file.
STOPPED = "stopped.json"
# A stage logs to stdout, among DVC's own lines. Its progress bars go straight to stderr.
LOG_PREFIX = "  | "

logger = logging.getLogger(__name__)


def wire_up(workspace: Workspace) -> None:
    """Write what dvc.yaml needs to know of this installation: its command and its code."""
    root, command = workspace.root, workspace.scratch / "bin" / "fairsid"
    command.parent.mkdir(parents=True, exist_ok=True)
    command.unlink(missing_ok=True)
    command.symlink_to(Path(sysconfig.get_path("scripts")) / "fairsid")
    replace_text(root / "code.json", json.dumps(stage_hashes(), indent=2) + "\n")
    if not (root / "parent").exists():
        write_pin(workspace, Pin())
    if not (root / FORGOTTEN).exists():
        Forgotten(root).add([])
    keep_exports_from_dvc(workspace)
    # DVC writes these in place, so a crash or a full disk can leave them cut short.
    for tracked in ("data", "parent"):
        if not _holds(pointer := root / f"{tracked}.dvc", f"path: {tracked}"):
            replace_text(pointer, f"outs:\n- path: {tracked}\n  hash: md5\n")
    if not _holds(root / "dvc.lock", "outs:"):
        (root / "dvc.lock").unlink(missing_ok=True)
    if (readers := root / ".dvc" / "tmp" / "rwlock").exists() and not readers.stat().st_size:
        readers.unlink()


def stages_of(workspace: Workspace) -> list[str]:
    """Those of its dvc.yaml: ours in their order, then any others. DVC runs what each needs."""
    require_upgraded(workspace.root)
    return list(dict.fromkeys([*STAGES, *read_yaml(workspace.root / PIPELINE)["stages"]]))


def reproduce(workspace: Workspace, stage: str) -> None:
    """Bring a stage up to date. DVC runs as a subprocess, so that a stage's lines can be read."""
    marker, start, ran = workspace.scratch / STOPPED, time.monotonic(), False
    if _is_up_to_date(workspace.root, stage):
        logger.info("%s: up to date", stage)
        return
    marker.unlink(missing_ok=True)
    command = [sys.executable, "-P", "-m", "dvc", "repro", stage]
    # DVC would take the account's shell, which may be tcsh, or nologin for a service.
    environment = os.environ | {"SHELL": "/bin/sh"}
    with subprocess.Popen(
        command, cwd=workspace.root, env=environment, stdout=subprocess.PIPE, text=True
    ) as dvc:
        for line in dvc.stdout or ():
            ran |= line.startswith((f"Running stage '{stage}'", f"Running stage '{stage}@"))
            if line.startswith(LOG_PREFIX):
                logger.info("%s", line.removeprefix(LOG_PREFIX).rstrip())
    if dvc.returncode:
        ending = f"The {stage} stage stopped. The champion is unchanged."
        if not (marker.exists() and marker.stat().st_size):
            logger.warning("The %s stage crashed.", stage)
            raise TransientError(ending)
        status, reason = json.loads(marker.read_text())
        raise (InputError if status == InputError.exit_status else FairsidError)(
            f"{reason}\n{ending}"
        )
    if ran:
        logger.info("%s: done in %.0f s", stage, time.monotonic() - start)
    else:
        logger.info("%s: up to date, from DVC's cache", stage)


def run_for_dvc(folder: Path, stage: str) -> int:
    workspace = Workspace.open(folder)
    if workspace.settings.launch.applies_to(stage):
        return launch(
            workspace.settings.launch, "fairsid", "stage", stage, "-C", str(workspace.root)
        )
    if not is_local_leader():
        logging.getLogger("fairsid").setLevel(logging.ERROR)
    try:
        if stage in SHARED_STAGES:
            Workers(workspace.device)  # Each process takes its own GPU before a tensor is on one.
        run_stage(workspace, stage)
    except (FairsidError, OSError) as error:
        workspace.scratch.mkdir(exist_ok=True)
        reason = getattr(error, "exit_status", 1), str(error)
        (workspace.scratch / STOPPED).write_text(json.dumps(reason))
        raise
    return 0


def _is_up_to_date(root: Path, stage: str) -> bool:
    """Asked in this process, since starting DVC takes a second each time."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    # `dvc repro` will meet the same fault, and explain it.
    with suppress(DvcException, OSError), chdir(root), Repo() as repo:
        return not (repo.status([stage]) or repo.status([stage], with_deps=True))  # Quick first.
    return False


def _holds(path: Path, text: str) -> bool:
    try:
        return (
            text in path.read_text() and path.read_text().endswith("\n") and bool(YAML().load(path))
        )
    except (OSError, YAMLError):
        return False
