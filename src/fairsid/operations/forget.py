"""Erase users: first from what is served, then from every copy that the workspace has made."""

import shutil

import pyarrow as pa
from pydantic import BaseModel

from fairsid.errors import FairsidError, InputError
from fairsid.id_index import IdIndex, as_read
from fairsid.release.package import package
from fairsid.release.snapshots import publish
from fairsid.serving.exposure import blank_out
from fairsid.store.amendments import NO_IDS
from fairsid.store.lock import writing
from fairsid.store.manifest import is_sound
from fairsid.store.snapshot import Snapshot
from fairsid.workspace.dvc_cache import purge_cache
from fairsid.workspace.forgotten import Forgotten
from fairsid.workspace.intake import leave_out_of_accepted
from fairsid.workspace.live.service import erase_posted, exposure_files
from fairsid.workspace.lock import locked
from fairsid.workspace.sources import PERSONAL, keep_exports_from_dvc, source_of, tracked_copies
from fairsid.workspace.workspace import Workspace

DERIVED = (
    "artifacts/validate",
    "bentos/built",
    ".fairsid/imported",
    ".fairsid/export",
    ".fairsid/trials",
)
REPORTS = ("version-*.html", "lists-*.html", "lists.parquet")
# Files that name users, as DVC lists them within `data/` and within the validate stage's output.
NAME_USERS = (
    "imported/events-*",
    "imported/impressions-*",
    "imported/users-*",
    "dataset/segments.parquet",
    "dataset/events.parquet",
    "dataset/rejections.parquet",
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
    if not all(map(as_read, user_ids)):
        raise InputError("One of the ids is empty. Nobody was forgotten.")
    store, purged, known = workspace.store, [], NO_IDS
    with writing(store):
        forgotten, snapshot = Forgotten(workspace.root), None
        if store.current("snapshot") and is_sound(store.snapshot()):
            snapshot = Snapshot.load(store.snapshot())
            named = (
                snapshot.user_ids,
                snapshot.segments.user_ids,
                *snapshot.rejections["user_id"].chunks,
            )
            known = pa.concat_arrays(named).unique()
        rows = IdIndex(known).rows(user_ids)
        absent = {as_read(given) for given, row in zip(user_ids, rows, strict=True) if row < 0}
        found = set(known.take(pa.array([row for row in rows if row >= 0], "int64")).to_pylist())
        # How a later export will spell an unknown one, nothing tells.
        spellings = (
            found | absent | {given.strip() for given in user_ids if as_read(given) in absent}
        )
        forgotten.add(spellings)
        leave_out_of_accepted(workspace, spellings)
        if store.current("snapshot") and not snapshot:
            raise FairsidError(
                "The snapshot is damaged. Run `fairsid refresh`, which now leaves these users "
                "out, and then repeat this command."
            )
        if snapshot:
            kept = snapshot.without_users(forgotten.among)
            store.set_current("snapshot", kept.save, keep_previous=False)
            purged.append("registry/snapshots")
    failure = None
    try:
        erase_posted(workspace, forgotten)
        purged.append("posted events")
    except FairsidError as error:  # All else is purged first.
        failure = error
    if files := exposure_files(workspace):
        blank_out(files, forgotten.erased)
        purged.append("exposure logs")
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
    if store.champion() and store.current("snapshot"):
        package(workspace)  # To replace the ones that are deployed.
    if failure:
        raise FairsidError(
            f"{failure}\nAll else is purged. Repeat this command to erase their posted events."
        )
    return Erasure(
        forgotten=len(found | absent),
        not_in_snapshot=sorted(absent),
        purged=purged,
        out_of_reach=_out_of_reach(workspace),
    )


def _purge(workspace: Workspace, forgotten: Forgotten) -> list[str]:
    root, sources = workspace.root, (source_of(workspace, role) for role in PERSONAL)
    own = [
        f"{source.relative_to(root / 'data')}{within}"
        for source in sources
        if source and source.is_relative_to(root / "data")
        for within in ("", "/*")
    ]
    purged = ["DVC's cache"] if purge_cache(root, [*NAME_USERS, *own]) else []
    keep_exports_from_dvc(workspace)
    tracked_copies(workspace).redact(forgotten)
    folders = [name for name in DERIVED if (root / name).exists()]
    for name in folders:
        shutil.rmtree(root / name)
    reports = [path for pattern in REPORTS for path in (root / "reports").glob(pattern)]
    for path in reports:
        path.unlink()
    return ["data/imported", *folders, *(["reports"] if reports else []), *purged]


def _out_of_reach(workspace: Workspace) -> list[str]:
    sources = (source_of(workspace, role) for role in PERSONAL)
    places = [f"Your export {source}. Runs leave their rows out." for source in sources if source]
    if "://" in (events := workspace.settings.serve.events or ""):
        places.append(f"The dumps and backups of {events}, until it next writes them.")
    return [
        *places,
        "DVC remotes and shared caches, clones, backups, lists of your own, and other machines' "
        "exposure logs.",
        "Bentos and images that were copied elsewhere, with the snapshot that each was built with.",
        "Trained weights, which name no user but learnt from their events. To be rid of those, "
        "run `fairsid run --cold` and delete the older versions.",
    ]
