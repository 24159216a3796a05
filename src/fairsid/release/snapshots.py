"""Bring the served snapshot up to date with no training, and send it to the replicas."""

import logging
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc
import torch

from fairsid.errors import FairsidError, InputError
from fairsid.files import replace_text
from fairsid.id_index import without
from fairsid.release.delisting import delisted, record_listed
from fairsid.release.package import outgoing_snapshot, repackage
from fairsid.release.writer import claim
from fairsid.stages.code_hashes import source_hash
from fairsid.store.amendments import NO_IDS, Amendments
from fairsid.store.location import Location
from fairsid.store.lock import writing
from fairsid.store.manifest import checksum, is_sound, verify
from fairsid.store.snapshot import Snapshot, read_table
from fairsid.store.store import Store
from fairsid.tokenizer.text import EmbedSettings, text_vectors
from fairsid.tokenizer.vectors import FROM_TEXT, GIVEN, ItemVectors, same_space
from fairsid.workspace.amending import current_amendments, set_amendments
from fairsid.workspace.forgotten import Forgotten
from fairsid.workspace.intake import accept_proposed
from fairsid.workspace.workspace import Workspace

MADE = "last-snapshot"

logger = logging.getLogger(__name__)


def refresh_snapshot(workspace: Workspace) -> None:
    store, dataset, grounds = workspace.store, workspace.dataset, _grounds(workspace)
    snapshot = _made_already(workspace, grounds) or workspace.snapshot()
    listed = snapshot.item_ids.filter(dataset.listed)
    snapshot = snapshot.with_carts(snapshot.carts)  # Before the lock, since it takes seconds.
    with writing(store):
        # Again, since a user may have been forgotten while the stages ran.
        snapshot = snapshot.without_users(Forgotten(workspace.root).among)
        previous, before = store.current("snapshot"), current_amendments(store)
        served = pa.table({"item_id": NO_IDS, "title": NO_IDS})
        if previous and is_sound(previous):
            served = read_table(previous / "items.parquet")
        added = _still_needed(before.added, snapshot, listed, served)
        after = with_added(workspace, before, added, snapshot)
        after = replace(after, delisted=delisted(workspace, before.delisted, served, listed))
        store.set_current("snapshot", snapshot.save)
        replace_text(workspace.scratch / MADE, f"{grounds} {store.snapshot().name}")
        set_amendments(store, after)
        record_listed(store, listed)
        accept_proposed(workspace)
    users, items = len(snapshot.user_ids), len(snapshot.items)
    logger.info("The snapshot has %s users and %s items.", f"{users:,}", f"{items:,}")
    if gone := len(without(after.delisted, before.delisted)):
        logger.info("%d items have left the catalogue or its stock, and so the lists.", gone)
        repackage(workspace)


def _grounds(workspace: Workspace) -> str:
    """A hash of all that a snapshot is made from."""
    files = *sorted((workspace.output("validate") / "dataset").iterdir()), workspace.vectors
    parts = source_hash(), *map(checksum, files), *sorted(Forgotten(workspace.root).hashes)
    return sha256(" ".join(parts).encode()).hexdigest()


def _made_already(workspace: Workspace, grounds: str) -> Snapshot | None:
    """Counting the log and fitting the carts again would give the one that is served."""
    with writing(workspace.store), suppress(OSError, FairsidError):
        folder = workspace.store.snapshot()
        if (workspace.scratch / MADE).read_text() == f"{grounds} {folder.name}":
            return Snapshot.load(folder)
    return None


def _still_needed(
    added: pa.Table, snapshot: Snapshot, listed: pa.Array, served: pa.Table
) -> pa.Table:
    if not len(added):
        return added
    # Once the catalogue file lists an added item, the file describes it. It stays for
    # one more refresh, for replicas that do not have the new snapshot yet.
    ids = added["item_id"]
    described = pc.and_(pc.is_in(ids, listed), pc.is_in(ids, served["item_id"]))
    # A row with no text only changes an item, and goes when that does.
    return added.filter(
        pc.and_not(pc.or_(added["text"].is_valid(), pc.is_in(ids, snapshot.item_ids)), described)
    )


def with_added(
    workspace: Workspace, amendments: Amendments, added: pa.Table, snapshot: Snapshot
) -> Amendments:
    """With these as the added items, and their vectors in the snapshot's space."""
    space, size = snapshot.vectors.space, snapshot.vectors.values.shape[1]
    if added.equals(amendments.added) and (amendments.vectors.space == space or not len(added)):
        return amendments
    vectors = ItemVectors(torch.zeros(len(added), size), space)
    if "vector" in added.column_names and space == f"{GIVEN}{added['vector'].type.list_size}":
        vectors = ItemVectors.given(added["vector"])
    elif space.startswith(FROM_TEXT) and len(added) and any(added["text"].to_pylist()):
        texts, settings = added["text"].fill_null(""), EmbedSettings.of_space(space)
        vectors = text_vectors(texts, settings, None, workspace.device)
        if not same_space(vectors.space, space):
            raise InputError(
                f'The weights of "{settings.model}" have changed since the catalogue was encoded.\n'
                "Put these items in the catalogue file, and `fairsid run` will encode it afresh."
            )
    return replace(amendments, added=added, vectors=vectors)


def publish(workspace: Workspace, keep_previous: bool = True) -> None:
    """To `serve.snapshots`, if that is set. Hidden items go first, since they are urgent."""
    if not (address := workspace.serve_settings.snapshots):
        return
    location, store = Location(address), workspace.store
    with writing(store), TemporaryDirectory() as scratch:
        claim(workspace, location)
        _publish_amendments(store, location, Path(scratch))
        verify(folder := store.snapshot())
        users = read_table(folder / "users.parquet")["user_id"].combine_chunks()
        if (
            location.current("snapshot") != folder.name
            and Forgotten(workspace.root).among(users).any()
        ):
            raise FairsidError("The snapshot still has erased users. Run `fairsid refresh`.")
        if not workspace.settings.serve.include_users:
            outgoing_snapshot(workspace)(folder := Path(scratch) / "snapshot")
        location.publish("snapshot", folder, keep_previous)


def _publish_amendments(store: Store, location: Location, scratch: Path) -> None:
    """What an earlier writer has sent there is taken in first, so that no recall is undone."""
    record, theirs = store.folder / "published-amendment", location.current("amendment")
    amendments, own = current_amendments(store), store.current("amendment")
    if theirs not in (None, own and own.name, record.exists() and record.read_text()):
        location.fetch("amendment", str(theirs), fetched := scratch / "amendment")
        set_amendments(store, amendments.over(Amendments.load(fetched)))
    if folder := store.current("amendment"):
        location.publish("amendment", folder)
        replace_text(record, folder.name)
