"""Run the commands of DVC's stages: ours in this process where that is safe, others in a shell.

A process for each stage would spend longer on its imports than a small shop does on training.
"""

import json
import logging
import subprocess
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from copy import deepcopy
from functools import lru_cache
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairsid.errors import FairsidError, InputError, TransientError
from fairsid.stages import run_stage
from fairsid.training.generator.launch import SHARED_STAGES, launch
from fairsid.training.generator.workers import Workers, is_local_leader
from fairsid.workspace.template import STAGES
from fairsid.workspace.workspace import Workspace

if TYPE_CHECKING:
    from dvc.repo import Repo

OUR_COMMAND = 'PATH=".fairsid/bin:$PATH" fairsid stage {}'
# With more data, a process's start no longer counts, and its end gives back all of its memory.
MAX_SHARED_BYTES = 100_000_000
# A stage's own process says why it stopped in this file, and marks its log among other output.
STOPPED, LOG_PREFIX = "stopped.json", "  | "

logger = logging.getLogger(__name__)


@contextmanager
def running_commands(workspace: Workspace) -> Iterator[tuple["Repo", list[str]]]:
    """DVC's repository, and the stages that it has had us run. A stage's error is raised as it is.

    DVC still decides what is out of date, and keeps the outputs and `dvc.lock`.
    """
    from dvc.exceptions import DvcException
    from dvc.repo import Repo
    from dvc.stage import run
    from dvc.utils.serialize import LOADERS

    ran: list[str] = []

    def run_command(stage: Any, dry: bool = False, run_env: dict[str, str] | None = None) -> None:
        ran.append(stage.addressing)
        if _may_share(workspace, stage):
            _run_here(workspace, stage.name)
            return
        for command in stage.cmd if isinstance(stage.cmd, list) else stage.cmd.splitlines():
            _run_in_a_shell(workspace, command, run.prepare_kwargs(stage, run_env))

    logging.getLogger("dvc").setLevel(logging.WARNING)
    LOADERS[".yaml"] = _load_params
    original, run.cmd_run = run.cmd_run, run_command
    try:
        with chdir(workspace.root), redirect_stdout(StringIO()), Repo() as repo:
            yield repo, ran
    except DvcException as error:
        causes = list(_causes(error))
        ours = next((its for its in causes if isinstance(its, FairsidError)), None)
        raise ours or TransientError(f"DVC failed: {': '.join(map(str, causes))}") from None
    finally:
        run.cmd_run = original


def run_for_dvc(folder: Path, stage: str) -> int:
    """In a process of the stage's own."""
    workspace = Workspace.open(folder)
    if not is_local_leader():
        logging.getLogger("fairsid").setLevel(logging.ERROR)
    try:
        if workspace.settings.launch.applies_to(stage):
            return launch(
                workspace.settings.launch, "fairsid", "stage", stage, "-C", str(workspace.root)
            )
        if stage in SHARED_STAGES:
            Workers(workspace.device)  # Each process takes its own GPU before a tensor is on one.
        run_stage(workspace, stage)
    except (FairsidError, OSError) as error:
        workspace.scratch.mkdir(exist_ok=True)
        reason = getattr(error, "exit_status", 1), str(error)
        (workspace.scratch / STOPPED).write_text(json.dumps(reason))
        raise
    return 0


def _load_params(path: str, fs: Any, **_: Any) -> Any:
    """DVC reads params.yaml several times for each stage, and parsing it is slow."""
    return deepcopy(_parsed(fs.read_bytes(path), path))


@lru_cache(8)
def _parsed(content: bytes, path: str) -> Any:
    from dvc.utils.serialize import parse_yaml

    return parse_yaml(content, path)


def _may_share(workspace: Workspace, stage: Any) -> bool:
    files = (path for path in (workspace.root / "data").rglob("*") if path.is_file())
    return (
        stage.addressing in STAGES
        and stage.cmd == OUR_COMMAND.format(stage.addressing)
        # Launched processes need the GPU memory that this one would hold.
        and not any(map(workspace.settings.launch.applies_to, SHARED_STAGES))
        and sum(path.stat().st_size for path in files) <= MAX_SHARED_BYTES
        # DVC records the settings of params.yaml, which someone may have edited meanwhile.
        and Workspace.open(workspace.root).settings == workspace.settings
    )


def _run_here(workspace: Workspace, stage: str) -> None:
    if stage == STAGES[0]:
        workspace.unload()
    try:
        run_stage(workspace, stage)
    except (FairsidError, OSError) as error:
        raise _stopped(getattr(error, "exit_status", 1), str(error)) from None
    except Exception:
        logger.exception("The %s stage crashed.", stage)
        raise TransientError("It crashed.") from None


def _run_in_a_shell(workspace: Workspace, command: str, options: dict[str, Any]) -> None:
    """Not in the account's shell, which may be tcsh, or nologin for a service."""
    (marker := workspace.scratch / STOPPED).unlink(missing_ok=True)
    line = ["/bin/sh", "-c", command]
    with subprocess.Popen(line, stdout=subprocess.PIPE, errors="replace", **options) as shell:
        for text in shell.stdout or ():
            if text.startswith(LOG_PREFIX):
                logger.info("%s", text.removeprefix(LOG_PREFIX).rstrip())
    if shell.returncode:
        with suppress(OSError, json.JSONDecodeError):
            raise _stopped(*json.loads(marker.read_text()))
        logger.warning("The %s stage crashed.", options["env"]["DVC_STAGE"])
        raise TransientError("It crashed.")


def _stopped(status: int, reason: str) -> FairsidError:
    return (InputError if status == InputError.exit_status else FairsidError)(reason)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
