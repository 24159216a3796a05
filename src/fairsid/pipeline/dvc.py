"""Make a workspace ready for DVC, and run stages through it."""

import json
import logging
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

from fairsid.errors import FairsidError, InputError
from fairsid.pipeline.code_hashes import stage_hashes
from fairsid.pipeline.stages import run_stage
from fairsid.pipeline.workspace import Workspace

# DVC hides a stage's exit status, so a stage leaves this file when the user's input is at fault.
BAD_INPUT = "bad-input"

logger = logging.getLogger(__name__)


def wire_up(workspace: Workspace) -> None:
    """Write what dvc.yaml needs to know of this installation: its command and its code."""
    command = workspace.scratch / "bin" / "fairsid"
    command.parent.mkdir(parents=True, exist_ok=True)
    command.unlink(missing_ok=True)
    command.symlink_to(Path(sysconfig.get_path("scripts")) / "fairsid")
    (workspace.root / "code.json").write_text(json.dumps(stage_hashes(), indent=2) + "\n")
    if not (pointer := workspace.root / "data.dvc").exists():
        pointer.write_text("outs:\n- path: data\n  hash: md5\n")


def reproduce(workspace: Workspace, stage: str) -> None:
    """Bring a stage up to date. DVC runs as a subprocess, since its Python API does not lock."""
    marker, start = workspace.scratch / BAD_INPUT, time.monotonic()
    marker.unlink(missing_ok=True)
    command = [sys.executable, "-P", "-m", "dvc", "repro", stage]
    done = subprocess.run(command, cwd=workspace.root, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        failure = InputError if marker.exists() else FairsidError
        raise failure(
            f"The {stage} stage stopped, for the reason above. The champion is unchanged."
        )
    if f"Running stage '{stage}'" in done.stdout:
        logger.info("%s: done in %.0f s", stage, time.monotonic() - start)
    else:
        logger.info("%s: up to date", stage)


def run_for_dvc(folder: Path, stage: str) -> None:
    workspace = Workspace.open(folder)
    try:
        run_stage(workspace, stage)
    except InputError:
        workspace.scratch.mkdir(exist_ok=True)
        (workspace.scratch / BAD_INPUT).touch()
        raise
