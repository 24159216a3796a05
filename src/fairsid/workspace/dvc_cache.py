"""Take old exports, and erased users, out of DVC's cache."""

import json
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from fairsid.files import replace_text
from fairsid.workspace.workspace import Workspace

_HASH = re.compile(r"\b[0-9a-f]{32}(?:\.dir)?")
_OURS = re.compile(r"(?m)^ *- path: (?:data|parent|artifacts/\w+)\n(?: +\w+: .*\n)*? +md5: (\S+)")


def _own_cache(repo: Any) -> Path | None:
    """A cache elsewhere may be shared, and its files are then other workspaces' too."""
    cache = Path(repo.cache.local.path)
    return cache if cache.is_relative_to(repo.root_dir) else None


def purge_cache(root: Path, patterns: list[str]) -> bool:
    """Every version of those files, which `dvc gc` would keep while a commit names it."""
    from dvc.repo import Repo

    with Repo(str(root)) as repo:
        if not (cache := _own_cache(repo)):
            return False
        if (root / "data").exists():
            repo.unprotect(str(root / "data"))  # Its files may be links into the cache.
    for listing in list(cache.glob("*/*.dir")):
        entries = json.loads(listing.read_bytes())
        doomed = [e["md5"] for e in entries if any(fnmatch(e["relpath"], p) for p in patterns)]
        _remove(cache, doomed)
        if doomed:
            listing.unlink()
    return True


@contextmanager
def pruning_the_cache(workspace: Workspace) -> Iterator[None]:
    """Once the data has changed, what runs made of the earlier data goes, unless Git names it."""
    root, record = workspace.root, workspace.scratch / "cached"
    made, data = _outputs(root) | _hashes([record]), _hashes([root / "data.dvc"])
    replace_text(record, "\n".join(made))
    yield
    if data and data != _hashes([root / "data.dvc"]):
        with suppress(FileNotFoundError, subprocess.CalledProcessError):  # Git cannot be asked.
            _prune(root, made)
            record.unlink()


def _prune(root: Path, made: set[str]) -> None:
    from dvc.repo import Repo

    with Repo(str(root)) as repo:
        if not (cache := _own_cache(repo)):
            return
        named = {out.hash_info.value for out in repo.index.outs}
    options = "--all --reflog -m -p -U0 --text --no-color --no-ext-diff --no-textconv"
    history = ["git", "log", *options.split(), "--", "*.dvc", "*dvc.lock"]
    log = subprocess.run(history, cwd=root, capture_output=True, check=True).stdout
    named |= {*_HASH.findall(log.decode(errors="replace")), *_hashes([root / "dvc.lock"])}
    listings = {path.parent.name + path.name: path for path in cache.glob("*/*.dir")}
    files = {
        name: {e["md5"] for e in json.loads(path.read_bytes())} for name, path in listings.items()
    }
    doomed = (made & listings.keys()) - named
    needed = named.union(*(files[name] for name in listings.keys() - doomed))
    _remove(cache, doomed)
    _remove(cache, {file for name in doomed for file in files[name]} - needed)


def _remove(cache: Path, hashes: Iterable[str]) -> None:
    for name in hashes:
        (cache / name[:2] / name[2:]).unlink(missing_ok=True)


def _outputs(root: Path) -> set[str]:
    """The folders that our own stages have read or written."""
    lock = root / "dvc.lock"
    stages = set(_OURS.findall(lock.read_text("utf-8"))) if lock.exists() else set()
    return stages | _hashes([root / "data.dvc", root / "parent.dvc"])


def _hashes(files: Iterable[Path]) -> set[str]:
    return {
        name for file in files if file.exists() for name in _HASH.findall(file.read_text("utf-8"))
    }
