"""A hash of each stage's code, so that a changed fairsid reruns just the stages it affects."""

import ast
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from fairsid.files import replace_text
from fairsid.workspace.template import PACKAGE, STAGES

# They say where things lie, how they are copied and what is shown, and shape no output.
# DVC follows the settings' values itself.
PLUMBING = (
    "errors.py",
    "files.py",
    "progress.py",
    "shards/cluster.py",
    "stages/agreement.py",
    "stages/checkpoints.py",
    "store/store.py",
    "workspace/amending.py",
    "workspace/memory.py",
    "workspace/settings.py",
    "workspace/template.py",
    "workspace/workspace.py",
)
# What a file reaches by name, and not by an import.
LOADED = {
    "audit/report.py": "pages/*.html",
    "model/network.py": "*_model.py",
    "ranking/features/__init__.py": "*.py",
    "ranking/sources/__init__.py": "*.py",
    "tokenizer/methods/__init__.py": "*.py",
}


def stage_hashes(package: Path = PACKAGE) -> dict[str, str]:
    return {stage: _hash(package, f"stages/{stage}.py") for stage in STAGES}


def remembered_hashes(scratch: Path, package: Path = PACKAGE) -> dict[str, str]:
    """Parsing the code takes a second, so a workspace keeps them until a byte of it changes."""
    file, source = scratch / "code-hashes.json", source_hash(package)
    with suppress(OSError, ValueError, KeyError):
        return json.loads(file.read_bytes())[source]
    hashes = stage_hashes(package)
    with suppress(OSError):  # Launched processes may write it at the same time.
        replace_text(file, json.dumps({source: hashes}))
    return hashes


@cache
def source_hash(package: Path = PACKAGE) -> str:
    """Of every byte of the code."""
    files = sorted(path for pattern in ("*.py", "*.html") for path in package.rglob(pattern))
    return sha256(b"\0".join([sys.version.encode(), *map(Path.read_bytes, files)])).hexdigest()


def _hash(package: Path, stage: str) -> str:
    reached: dict[str, str] = {}
    waiting = {stage, "stages/__init__.py"}
    while waiting:
        name = waiting.pop()
        reached[name], needed = _read(package, name)
        waiting |= needed - reached.keys() - set(PLUMBING)
    return sha256("".join(sorted(reached.values())).encode()).hexdigest()[:16]


@cache
def _read(package: Path, name: str) -> tuple[str, frozenset[str]]:
    """A file with no comment, docstring or layout, and the files that it needs."""
    text = (path := package / name).read_text("utf-8")
    if path.suffix != ".py":
        return text, frozenset()
    tree = _WithoutProse().visit(ast.parse(text))
    loaded = path.parent.glob(LOADED[name]) if name in LOADED else ()
    files = (file for file in (*_imported(package, tree), *loaded) if file.exists())
    return ast.unparse(tree), frozenset(file.relative_to(package).as_posix() for file in files)


def _imported(package: Path, tree: ast.AST) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("fairsid."):
            module = package.joinpath(*str(node.module).split(".")[1:])
            yield from (module.with_suffix(".py"), module / "__init__.py")
            yield from (module / f"{alias.name}.py" for alias in node.names)


class _WithoutProse(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_If(self, node: ast.If) -> ast.AST:
        if ast.unparse(node.test) == "TYPE_CHECKING":
            node.body = [ast.Pass()]
        return self.generic_visit(node)
