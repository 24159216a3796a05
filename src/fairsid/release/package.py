"""Build a Bento from a staging folder, so that it holds nothing else of the workspace."""

import logging
import os
import shutil
import subprocess
import sys
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import torch
from filelock import FileLock

from fairsid.errors import FairsidError
from fairsid.files import replace_text
from fairsid.recommend.rows import ROWS_FILE, Rows
from fairsid.release.image import add_precompiling
from fairsid.release.requirements import requirements
from fairsid.serving.settings import SETTINGS_FILE
from fairsid.store.bundle import BundleFacts
from fairsid.store.lock import writing
from fairsid.store.manifest import checksum, verify
from fairsid.store.snapshot import Snapshot
from fairsid.store.store import PARTIAL, Store, Write, copy_of, sweep
from fairsid.workspace.template import PACKAGE
from fairsid.workspace.workspace import Workspace

SERVICE_FILES = ("service.py", "bentofile.yaml")

logger = logging.getLogger(__name__)


def package(workspace: Workspace) -> str:
    """The tag of a Bento with the champion and the current snapshot. It is built if missing."""
    home = workspace.root / "bentos" / "built"
    # Not in the workspace's scratch folder: BentoML builds from no path with a hidden part.
    with FileLock(workspace.scratch / "packaging.lock"), TemporaryDirectory() as scratch:
        version = _stage(workspace, staging := Path(scratch))
        files = sorted(path for path in staging.rglob("*") if path.is_file())
        label = f"v{version}-{sha256(''.join(map(checksum, files)).encode()).hexdigest()[:8]}"
        if not any(home.glob(f"bentos/*/{label}")):
            _build(staging, label, home)
        built = next(home.glob(f"bentos/*/{label}"))
        replace_text(built.parent / "latest", label)
        remove_bentos(workspace, [version], but=built)
    tag = f"{built.parent.name}:{label}"
    logger.info("package: %s is in bentos/built", tag)
    if _is_for_a_gpu(workspace):
        logger.info("It is for a GPU, so start its container with `docker run --gpus all`.")
    return tag


def repackage(workspace: Workspace) -> None:
    """So that the newest Bento, if there is one, serves no item that has just been hidden."""
    if workspace.store.champion() and any(workspace.root.glob("bentos/built/bentos/*/v*")):
        package(workspace)


def outgoing_snapshot(workspace: Workspace) -> Write:
    """The snapshot as Bentos and replicas get it."""
    verify(folder := workspace.store.snapshot())
    if workspace.settings.serve.include_users:
        return copy_of(folder)
    snapshot = Snapshot.load(folder)
    return snapshot.without_users(lambda ids: np.ones(len(ids), bool)).save


def remove_bentos(workspace: Workspace, versions: list[int], but: Path | None = None) -> None:
    """One that is being served stays, until a later call."""
    busy = [Path(cwd) for p in psutil.process_iter(["cwd"]) if (cwd := p.info["cwd"])]
    for version in versions:
        for bento in set(workspace.root.glob(f"bentos/built/bentos/*/v{version}-*")) - {but}:
            if not any(folder.is_relative_to(bento) for folder in busy):
                shutil.rmtree(bento)


def _is_for_a_gpu(workspace: Workspace) -> bool:
    device = workspace.settings.serve.device
    return device == "cuda" or (device == "auto" and torch.cuda.is_available())


def _build(source: Path, label: str, home: Path) -> None:
    """Aside, since BentoML copies a Bento into its store file by file."""
    sweep(home)
    home.mkdir(exist_ok=True)
    with TemporaryDirectory(prefix=PARTIAL, dir=home) as aside:
        command = [sys.executable, "-B", "-m", "bentoml", "build", "--version", label]
        environment = os.environ | {"BENTOML_HOME": aside}
        done = subprocess.run(command, cwd=source, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise FairsidError(f"The Bento could not be built:\n{done.stdout}{done.stderr}")
        add_precompiling(built := next(Path(aside).glob(f"bentos/*/{label}")))
        (target := home / built.relative_to(aside)).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(built, target)


def _stage(workspace: Workspace, staging: Path) -> int:
    ignored, store = shutil.ignore_patterns("__pycache__", "template"), Store(staging)
    shutil.copytree(PACKAGE, staging / "fairsid", ignore=ignored)
    for name in SERVICE_FILES:
        shutil.copyfile(workspace.root / "bentos" / name, staging / name)
    settings = workspace.serve_settings
    rows = Rows.load(workspace.root)
    if rows.problem:  # It must not hold up a recall.
        logger.warning("The Bento gets no named rows. %s", rows.problem)
    (staging / ROWS_FILE).write_text(rows.as_json())
    with writing(workspace.store):
        version = workspace.store.resolve("champion")
        tested = (
            {int(a.model) for a in settings.test.arms if a.model.isdigit()}
            if settings.test
            else set()
        )
        if absent := tested - set(workspace.store.versions()):  # It must not hold up a recall.
            logger.warning("The Bento gets no A/B test, as there is no version %d.", min(absent))
            settings, tested = settings.model_copy(update={"arms": None}), set()
        for number in tested | {version}:
            store.write_bundle(number, copy_of(workspace.store.bundle(number)))
        store.set_current("snapshot", outgoing_snapshot(workspace))
        if amendments := workspace.store.amendments():
            store.set_current("amendment", copy_of(amendments))
    store.set_champion(version)
    (staging / SETTINGS_FILE).write_text(settings.model_dump_json(indent=2))
    models = (BundleFacts.load(store.bundle(n)).settings["model"] for n in store.versions())
    backbone = any(model.get("backbone") for model in models)
    (staging / "requirements.txt").write_text(requirements(backbone, _is_for_a_gpu(workspace)))
    return version
