"""What a workspace's service has collected: its posted events and its exposure logs."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairsid.data.posted import as_table
from fairsid.experiment.join import log_files
from fairsid.files import replace_text
from fairsid.id_index import rows_in
from fairsid.live.store import EventStore
from fairsid.live.stores import open_store
from fairsid.serving.settings import OWN_EVENTS, OWN_EXPOSURE_LOG
from fairsid.workspace.forgotten import Forgotten
from fairsid.workspace.workspace import Workspace


def event_store(workspace: Workspace) -> EventStore:
    return open_store(workspace.serve_settings.events or str(workspace.root / OWN_EVENTS))


def erase_posted(workspace: Workspace, forgotten: Forgotten) -> None:
    """In the embedded store too, which may be left from before `serve.events` was set."""
    for address in dict.fromkeys(
        [str(workspace.root / OWN_EVENTS), event_store(workspace).address]
    ):
        open_store(address).erase(forgotten.erased)


def pass_on_erasures(workspace: Workspace) -> None:
    """To a store that is newer than they are, or that was down."""
    erased, store = Forgotten(workspace.root).erased, event_store(workspace)
    if erased and not store.knows(erased):
        store.erase(erased)


def posted_events(workspace: Workspace) -> pa.Table:
    pass_on_erasures(workspace)
    (store := event_store(workspace)).expire(workspace.settings.serve.event_days)
    return pa.concat_tables([as_table([]), *map(as_table, store.read())]).combine_chunks()


def without_users(table: pa.Table, forgotten: Forgotten) -> pa.Table:
    users = pc.unique(table["user_id"])
    return table.filter(np.logical_not(forgotten.among(users)[rows_in(table["user_id"], users)]))


def exposure_files(workspace: Workspace, days: float | None = None) -> list[Path]:
    """Of the setting's folder, the default one, and each that `fairsid serve` was given."""
    folders = [workspace.serve_settings.exposure_log, OWN_EXPOSURE_LOG, *_noted(workspace)]
    first = f"{datetime.now(UTC) - timedelta(days):%F}" if days else ""
    files = log_files(workspace.root / folder for folder in folders if folder)
    return [file for file in files if file.name >= first]


def note_exposure_log(workspace: Workspace, folder: Path) -> None:
    name = folder.relative_to(workspace.root) if folder.is_relative_to(workspace.root) else folder
    if str(name) not in (noted := _noted(workspace)):
        workspace.store.folder.mkdir(exist_ok=True)
        replace_text(_notes(workspace), "\n".join([*noted, str(name)]))


def _noted(workspace: Workspace) -> list[str]:
    return _notes(workspace).read_text("utf-8").splitlines() if _notes(workspace).exists() else []


def _notes(workspace: Workspace) -> Path:
    return workspace.store.folder / "exposure-logs"
