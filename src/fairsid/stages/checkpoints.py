"""Where an interrupted stage finds its checkpoint. DVC deletes a stage's outputs, so not there."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from fairsid.stages.code_hashes import remembered_hashes
from fairsid.store.manifest import checksum
from fairsid.training.generator.workers import is_local_leader
from fairsid.workspace.parent import read_pin
from fairsid.workspace.template import STAGES
from fairsid.workspace.workspace import Workspace


@contextmanager
def checkpoint(workspace: Workspace, stage: str) -> Iterator[Path]:
    """It is named after all that the stage rests on, so a changed run never resumes it."""
    earlier = map(workspace.output, STAGES[: STAGES.index(stage)])
    files = sorted(path for folder in earlier for path in folder.rglob("*") if path.is_file())
    grounds = (
        workspace.settings.of_the_model(),
        read_pin(workspace.root).version,
        remembered_hashes(workspace.scratch)[stage],
        list(map(checksum, files)),
    )
    folder = workspace.scratch / "checkpoints" / stage
    path = folder / f"{sha256(repr(grounds).encode()).hexdigest()[:16]}.safetensors"
    yield path
    for finished in folder.glob("*") if is_local_leader() else ():
        finished.unlink()
