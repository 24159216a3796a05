"""Make a workspace ready for DVC, and run stages through it."""

import json
import logging
import sysconfig
import time
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from fairsid.errors import FairsidError
from fairsid.files import replace_text
from fairsid.flow.commands import running_commands
from fairsid.stages.code_hashes import remembered_hashes
from fairsid.workspace.forgotten import FORGOTTEN, Forgotten
from fairsid.workspace.parent import Pin, write_pin
from fairsid.workspace.sources import keep_exports_from_dvc
from fairsid.workspace.template import PIPELINE, STAGES, yaml_values
from fairsid.workspace.upgrade import require_upgraded
from fairsid.workspace.workspace import Workspace

logger = logging.getLogger(__name__)


def wire_up(workspace: Workspace) -> None:
    """Write what dvc.yaml needs to know of this installation: its command and its code."""
    root, command = workspace.root, workspace.scratch / "bin" / "fairsid"
    command.parent.mkdir(parents=True, exist_ok=True)
    command.unlink(missing_ok=True)
    command.symlink_to(Path(sysconfig.get_path("scripts")) / "fairsid")
    code = remembered_hashes(workspace.scratch)
    replace_text(root / "code.json", json.dumps(code, indent=2) + "\n")
    workspace.settled.clear()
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
    return list(dict.fromkeys([*STAGES, *yaml_values(workspace.root / PIPELINE)["stages"]]))


def reproduce(workspace: Workspace, stage: str) -> None:
    """Bring a stage up to date, after what it needs. A run does so once for each."""
    start, redone, ran = time.monotonic(), [], list[str]()
    if stage not in workspace.settled:
        try:
            with running_commands(workspace) as (repo, ran):
                redone = _reproduce(repo, stage, workspace.settled)
        except FairsidError as error:
            ending = f"The {stage} stage stopped. The champion is unchanged."
            raise type(error)(f"{error}\n{ending}") from None
    if STAGES[0] in redone and STAGES[0] not in ran:
        workspace.unload()
    if any(name.partition("@")[0] == stage for name in ran):
        logger.info("%s: done in %.1f s", stage, time.monotonic() - start)
    else:
        logger.info("%s: up to date%s", stage, ", from DVC's cache" if redone else "")


def _reproduce(repo: Any, stage: str, settled: set[str]) -> list[str]:
    """As `dvc repro STAGE`, which would look at all the earlier stages again each time."""
    from dvc.repo import lock_repo
    from dvc.repo.reproduce import get_active_graph, plan_repro

    with lock_repo(repo):
        graph = get_active_graph(repo.index.graph)
        if not settled and not any(its.changed() for its in plan_repro(graph)):
            settled.update(STAGES)
            return []
        plan = (its.addressing for its in plan_repro(graph, repo.stage.collect(stage)))
        waiting = [name for name in plan if name not in settled]
        redone = repo.reproduce(waiting, single_item=True) if waiting else []
    settled.update(waiting)
    return [its.addressing for its in redone]


def _holds(path: Path, part: str) -> bool:
    try:
        text = path.read_text()
        return part in text and text.endswith("\n") and bool(YAML(typ="safe").load(text))
    except (OSError, YAMLError):
        return False
