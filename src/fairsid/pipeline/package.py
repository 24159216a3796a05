"""Build a Bento from a staging folder, so that it holds nothing else of the workspace."""

import logging
import os
import shutil
import subprocess
import sys
from hashlib import sha256
from importlib.metadata import version as installed_version
from pathlib import Path
from tempfile import TemporaryDirectory

from fairsid.errors import FairsidError
from fairsid.pipeline.code_hashes import PACKAGE
from fairsid.pipeline.workspace import Workspace
from fairsid.serving.manifest import checksum
from fairsid.serving.store import Store

SERVICE_FILES = ("service.py", "bentofile.yaml")
# fairsid travels as source, since its wheel would install the whole training stack.
SERVING_LIBRARIES = ("bentoml", "numpy", "pyarrow", "pydantic", "rich", "safetensors", "torch")

logger = logging.getLogger(__name__)


def package(workspace: Workspace, version: int) -> str:
    """The tag of a Bento with this version and the current snapshot. It is built if missing."""
    home = workspace.root / "bentos" / "built"
    with TemporaryDirectory() as scratch:
        staging = Path(scratch)
        _stage(workspace, version, staging)
        files = sorted(path for path in staging.rglob("*") if path.is_file())
        label = f"v{version}-{sha256(''.join(map(checksum, files)).encode()).hexdigest()[:8]}"
        if not any(home.glob(f"bentos/*/{label}")):
            command = [sys.executable, "-B", "-m", "bentoml", "build", "--version", label]
            environment = os.environ | {"BENTOML_HOME": str(home)}
            done = subprocess.run(
                command, cwd=staging, env=environment, capture_output=True, text=True
            )
            if done.returncode:
                raise FairsidError(f"The Bento could not be built:\n{done.stdout}{done.stderr}")
    built = next(home.glob(f"bentos/*/{label}"))
    (built.parent / "latest").write_text(label)  # Also when an older version is promoted again.
    tag = f"{built.parent.name}:{label}"
    logger.info("package: %s is in bentos/built", tag)
    return tag


def _stage(workspace: Workspace, version: int, staging: Path) -> None:
    for name in SERVICE_FILES:
        shutil.copyfile(workspace.root / "bentos" / name, staging / name)
    shutil.copytree(
        PACKAGE, staging / "fairsid", ignore=shutil.ignore_patterns("__pycache__", "template")
    )
    # Without its local part (+cpu), a version can be installed on any platform.
    pins = (f"{name}=={installed_version(name).split('+')[0]}\n" for name in SERVING_LIBRARIES)
    (staging / "requirements.txt").write_text("".join(pins))
    store = Store(staging)
    store.add_bundle(version, workspace.store.bundle(version))
    store.set_snapshot(lambda folder: shutil.copytree(workspace.store.snapshot(), folder))
    store.set_champion(version)
