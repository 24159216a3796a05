"""A hash of each stage's code, so that a changed fairsid reruns just the stages it affects."""

import ast
from functools import cache
from hashlib import sha256
from pathlib import Path

import fairsid
from fairsid.pipeline.stages import STAGES

PACKAGE = Path(fairsid.__file__).parent
# It imports every component for its settings class. DVC follows the values instead.
NOT_FOLLOWED = PACKAGE / "pipeline" / "settings.py"


def stage_hashes() -> dict[str, str]:
    return {stage: _hash(PACKAGE / "pipeline" / "stages" / f"{stage}.py") for stage in STAGES}


def _hash(start: Path) -> str:
    reached, waiting = {NOT_FOLLOWED}, {start}
    while waiting:
        reached |= waiting
        waiting = {imported for path in waiting for imported in _imports(path)} - reached
    contents = (path.read_bytes() for path in sorted(reached - {NOT_FOLLOWED}))
    return sha256(b"".join(contents)).hexdigest()[:16]


@cache
def _imports(path: Path) -> list[Path]:
    names = [
        name
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("fairsid.")
        for name in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
    ]
    paths = [str(name).replace(".", "/") for name in names]
    files = (PACKAGE.parent / f"{path}{end}.py" for path in paths for end in ("", "/__init__"))
    return [file for file in files if file.exists()]
