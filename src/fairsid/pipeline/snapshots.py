"""Bring the served snapshot up to date with no training, and send it to the replicas."""

import logging
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from fairsid.errors import InputError
from fairsid.pipeline.forgotten import Forgotten
from fairsid.pipeline.intake import accept_proposed
from fairsid.pipeline.workspace import Workspace
from fairsid.registry.lock import writing
from fairsid.serving.amendments import NO_IDS, Amendments
from fairsid.serving.location import Location
from fairsid.serving.snapshot import Snapshot, read_table
from fairsid.serving.store import Store, Write, copy_of, replace_text
from fairsid.tokenizer.text import text_vectors
from fairsid.tokenizer.vectors import FROM_TEXT, GIVEN, ItemVectors

logger = logging.getLogger(__name__)


def refresh_snapshot(workspace: Workspace) -> None:
    snapshot, store, dataset = workspace.snapshot(), workspace.store, workspace.dataset
    with writing(store):
        # Again, since a user may have been forgotten while the stages ran.
        snapshot = snapshot.without_users(Forgotten(workspace.root).among)
        previous = store.current("snapshot")
        served = read_table(previous / "items.parquet")["item_id"] if previous else NO_IDS
        store.set_current("snapshot", snapshot.save)
        amendments = Amendments.load(store.current("amendment"))
        # Once the catalogue file lists an added item, the file describes it. It stays for
        # one more refresh, for replicas that do not have the new snapshot yet.
        ids = amendments.added["item_id"]
        listed = pc.and_(
            pc.is_in(ids, snapshot.item_ids.filter(dataset.listed)), pc.is_in(ids, served)
        )
        added = amendments.added.filter(pc.invert(listed))
        store.set_current("amendment", with_added(workspace, amendments, added, snapshot).save)
        accept_proposed(workspace)
    users, items = len(snapshot.user_ids), len(snapshot.items)
    logger.info("The snapshot has %s users and %s items.", f"{users:,}", f"{items:,}")


def with_added(
    workspace: Workspace, amendments: Amendments, added: pa.Table, snapshot: Snapshot
) -> Amendments:
    """With these as the added items, and their vectors in the snapshot's space."""
    space, settings = snapshot.vectors.space, workspace.settings.embed
    if added.equals(amendments.added) and (amendments.vectors.space == space or not len(added)):
        return amendments
    vectors = ItemVectors(torch.zeros(len(added), snapshot.vectors.values.shape[1]), space)
    if "vector" in added.column_names and space == f"{GIVEN}{added['vector'].type.list_size}":
        vectors = ItemVectors.given(added["vector"])
    elif space.startswith(FROM_TEXT) and any(added["text"].to_pylist()):
        if space != settings.space:
            raise InputError("The embed settings have changed. Finish `fairsid run` first.")
        vectors = text_vectors(added["text"], settings, None, workspace.device)
    return replace(amendments, added=added, vectors=vectors)


def outgoing_snapshot(workspace: Workspace) -> Write:
    """The snapshot as Bentos and replicas get it."""
    folder = workspace.store.snapshot()
    if workspace.settings.serve.include_users:
        return copy_of(folder)
    snapshot = Snapshot.load(folder)
    return snapshot.without_users(lambda ids: np.ones(len(ids), bool)).save


def publish(workspace: Workspace, keep_previous: bool = True) -> None:
    """To `serve.snapshots`, if that is set. Hidden items go first, since they are urgent."""
    if not (address := workspace.serve_settings.snapshots):
        return
    location, store = Location(address), workspace.store
    with writing(store), TemporaryDirectory() as scratch:
        _publish_amendments(store, location, Path(scratch))
        folder = store.snapshot()
        if not workspace.settings.serve.include_users:
            outgoing_snapshot(workspace)(folder := Path(scratch) / "snapshot")
        location.publish("snapshot", folder, keep_previous)


def _publish_amendments(store: Store, location: Location, scratch: Path) -> None:
    """What another workspace has sent there is taken in first, so a clone undoes no recall."""
    record, theirs = store.folder / "published-amendment", location.current("amendment")
    own = store.current("amendment")
    if theirs not in (None, own and own.name, record.exists() and record.read_text()):
        location.fetch("amendment", str(theirs), fetched := scratch / "amendment")
        store.set_current("amendment", Amendments.load(own).over(Amendments.load(fetched)).save)
    if amendments := store.current("amendment"):
        location.publish("amendment", amendments)
        replace_text(record, amendments.name)
