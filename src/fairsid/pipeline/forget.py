"""Erase users: first from what is served, then from every copy that the workspace has made."""

import json
import shutil
from fnmatch import fnmatch
from pathlib import Path

from pydantic import BaseModel

from fairsid.errors import FairsidError
from fairsid.pipeline.forgotten import Forgotten
from fairsid.pipeline.lock import locked
from fairsid.pipeline.snapshots import publish
from fairsid.pipeline.sources import PERSONAL, is_tracked, source_of, tracked_copies
from fairsid.pipeline.workspace import Workspace
from fairsid.registry.lock import writing
from fairsid.serving.snapshot import Snapshot

DERIVED = ("artifacts/validate", "bentos/built", ".fairsid/imported")
REPORTS = ("version-*.html", "lists-*.html", "lists.parquet")
# Files that name users, as DVC lists them within `data/` and within the validate stage's output.
NAME_USERS = (
    "imported/events-*",
    "imported/impressions-*",
    "imported/users-*",
    "dataset/segments.parquet",
    "dataset/events.parquet",
    "dataset/impressions.parquet",
    "dataset/users.parquet",
)


class Erasure(BaseModel):
    forgotten: int
    not_in_snapshot: list[str]
    purged: list[str]
    out_of_reach: list[str]


def forget(workspace: Workspace, user_ids: list[str]) -> Erasure:
    """Safe to repeat, which finishes one that was interrupted."""
    store, purged, absent = workspace.store, [], set(user_ids)
    with writing(store):
        (forgotten := Forgotten(workspace.root)).add(user_ids)
        if store.current("snapshot"):
            snapshot = Snapshot.load(store.snapshot())
            for ids in (snapshot.user_ids, snapshot.segments.user_ids):
                absent -= set(ids.filter(forgotten.among(ids)).to_pylist())
            kept = snapshot.without_users(forgotten.among)
            store.set_current("snapshot", kept.save, keep_previous=False)
            purged.append("registry/snapshots")
    try:
        with locked(workspace.root):
            purged += _purge(workspace, forgotten)
    except FairsidError as error:
        raise FairsidError(
            f"{error}\nThe users are no longer served. Repeat this command to purge the copies."
        ) from None
    finally:
        if store.current("snapshot"):
            publish(workspace, keep_previous=False)
    return Erasure(
        forgotten=len(set(user_ids)),
        not_in_snapshot=sorted(absent),
        purged=purged,
        out_of_reach=_out_of_reach(workspace),
    )


def _purge(workspace: Workspace, forgotten: Forgotten) -> list[str]:
    from dvc.repo import Repo

    root, sources = workspace.root, (source_of(workspace, role) for role in PERSONAL)
    own = [
        f"{source.relative_to(root / 'data')}{within}"
        for source in sources
        if source and is_tracked(workspace, source)
        for within in ("", "/*")
    ]
    with Repo(str(root)) as repo:
        # A cache elsewhere may be shared, and its files are then other workspaces' too.
        if is_ours := (cache := Path(repo.cache.local.path)).is_relative_to(root):
            if (root / "data").exists():
                repo.unprotect(str(root / "data"))  # Its files may be links into the cache.
            _purge_cache(cache, [*NAME_USERS, *own])
    tracked_copies(workspace).redact(forgotten)
    folders = [name for name in DERIVED if (root / name).exists()]
    for name in folders:
        shutil.rmtree(root / name)
    reports = [path for pattern in REPORTS for path in (root / "reports").glob(pattern)]
    for path in reports:
        path.unlink()
    return ["data/imported", *folders, *["reports"] * bool(reports), *["DVC's cache"] * is_ours]


def _purge_cache(cache: Path, patterns: list[str]) -> None:
    """Every version of those files, which `dvc gc` would keep while a commit names it."""
    for listing in list(cache.glob("*/*.dir")):
        entries = json.loads(listing.read_bytes())
        doomed = [e["md5"] for e in entries if any(fnmatch(e["relpath"], p) for p in patterns)]
        for name in doomed:
            (cache / name[:2] / name[2:]).unlink(missing_ok=True)
        if doomed:
            listing.unlink()


def _out_of_reach(workspace: Workspace) -> list[str]:
    sources = (source_of(workspace, role) for role in PERSONAL)
    places = [
        f"Your export {source}. Runs leave their rows out"
        + (", but DVC caches all of data/ again." if is_tracked(workspace, source) else ".")
        for source in sources
        if source
    ]
    if log := workspace.serve_settings.exposure_log:
        places.append(f"The exposure log in {log}.")
    return [
        *places,
        "DVC remotes and shared caches, clones, backups, and lists or exposure logs of your own.",
        "Bentos and images that were copied elsewhere, with the snapshot that each was built with.",
        "Trained weights, which name no user but learnt from their events. To be rid of those, "
        "run `fairsid run --cold` and delete the older versions.",
    ]
