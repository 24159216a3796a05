"""Audit another recommender: export the test requests, and read its answers to them."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa

from fairsid.audit.evaluate import HeldOut, audit_lists
from fairsid.audit.metrics import K
from fairsid.audit.results import VERSION, ListAudit
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part
from fairsid.data.reading.fields import roles
from fairsid.data.reading.reading import start_reading
from fairsid.data.reading.settings import DataSettings
from fairsid.data.reading.tables.plain import PlainTable
from fairsid.errors import InputError
from fairsid.id_index import rows_in
from fairsid.ragged import Array, Ragged
from fairsid.ranking.replay import Trace, replay
from fairsid.release.promotion import as_audited
from fairsid.store.bundle import BundleFacts
from fairsid.workspace.workspace import Workspace

logger = logging.getLogger(__name__)


def requests_to_answer(workspace: Workspace) -> pa.Table:
    """A request may use the user's first `history_length` events, none of them after `cutoff`."""
    dataset = _dataset(workspace)
    requests = dataset.requests(Part.TEST)
    has_times = workspace.findings.reading.has_times
    return pa.table(
        {
            "request_id": _request_ids(dataset),
            "user_id": dataset.user_ids.take(requests.user),
            "cutoff": pa.array(
                requests.time, pa.timestamp("ms", "UTC") if has_times else pa.int64()
            ),
            "history_length": requests.histories.lengths,
        }
    )


def audit_file(workspace: Workspace, version: int, path: Path) -> tuple[ListAudit, BundleFacts]:
    dataset, facts = _dataset(workspace), BundleFacts.load(workspace.store.bundle(version))
    if facts.data.hashes != dataset.facts.hashes or not workspace.vectors.exists():
        raise InputError(
            f"Version {version} was not tested on the workspace's present data.\n"
            "Finish `fairsid run`, and add --model latest."
        )
    with start_reading(DataSettings()) as reading:
        lists = _read_lists(PlainTable(reading, "recommendations", path), dataset)
    recommender = as_audited(workspace, version, workspace.snapshot())
    trace = Trace.of(dataset, dataset.requests(Part.TEST))
    own, window = replay(recommender.scorer, dataset, trace, K).items, HeldOut(dataset, trace)
    rivals = {f"{VERSION} {version}": own}
    return audit_lists(lists, rivals, recommender.scorer, window, workspace.findings), facts


def _dataset(workspace: Workspace) -> Dataset:
    if not workspace.has_dataset:
        raise InputError(f"{workspace.root} has no test window yet. Make one with `fairsid run`.")
    return workspace.dataset


def _request_ids(dataset: Dataset) -> pa.Array:
    """They hold a hash of the log, so that answers to an older export match nothing."""
    log, count = dataset.facts.hashes["training_events"][:6], len(dataset.requests(Part.TEST))
    return pa.array([f"r{log}-{row}" for row in range(count)])


def _read_lists(table: PlainTable, dataset: Dataset) -> Array:
    """[requests, K]. With no request_id, a user's one list answers each of their requests."""
    users = dataset.requests(Part.TEST).user
    if key := table.find(*roles.REQUEST.spellings):
        keys, key_of = _request_ids(dataset), np.arange(len(users))
    else:
        key, keys, key_of = table.need("request_id", *roles.USER.spellings), dataset.user_ids, users
    item = table.need("item_id", *roles.ITEM.spellings)
    owners, items = (
        rows_in(table.text(column), known)
        for column, known in ((key, keys), (item, dataset.items["item_id"]))
    )
    for column, found, what in (
        (key, np.isin(owners, key_of), "a test request"),
        (item, items >= 0, "an item"),
    ):
        if not found.any():
            table.refuse(column, ~found, f"does not name {what}, nor does any other row")
    rank, score = table.find(*roles.POSITION.spellings), table.find("score")
    places = (
        table.numbers(rank) if rank else -table.numbers(score) if score else np.arange(len(items))
    )
    order = np.lexsort((places, owners))[(owners < 0).sum() :]
    rows, slots = Ragged.from_lengths(order, np.bincount(owners[order])).places()
    lists = np.full((len(keys), K), -1)
    lists[rows[slots < K], slots[slots < K]] = items[order][slots < K]
    lists[
        np.tril(lists[:, :, None] == lists[:, None], -1).any(2)
    ] = -1  # A repeat is no second hit.
    lists = lists[key_of]
    if empty := int((lists < 0).sum()):
        logger.warning(
            "%d of %d slots are missing, repeated or unknown items, and count as misses.",
            empty,
            lists.size,
        )
    return lists
