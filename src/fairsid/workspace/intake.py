"""Compare an export with the last one that was accepted."""

import logging
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from fairsid.data.id_hashes import id_hashes
from fairsid.errors import InputError
from fairsid.files import replace_text
from fairsid.workspace.export_profile import Profile, large_changes
from fairsid.workspace.workspace import Workspace

logger = logging.getLogger(__name__)


def check_against_accepted(workspace: Workspace, profile: Profile) -> None:
    if not (last := accepted(workspace)):
        return
    if last.model_dump() == profile.model_dump():
        logger.info("The log is the same as at the last run.")
    if changes := large_changes(last, profile, workspace.settings.intake):
        if changed := [
            name for name, old in last.reading.items() if profile.reading.get(name) != old
        ]:
            changes.append(f"This may be because data.{changed[0]} has changed.")
        remedy = "Check the export. If it is right, run again with --accept-input."
        lines = ["The input differs too much from the last accepted one:", *changes]
        raise InputError("\n  ".join(lines) + f"\n{remedy}")


def accepted(workspace: Workspace) -> Profile | None:
    file = _accepted(workspace)
    return Profile.model_validate_json(file.read_bytes()) if file.exists() else None


def leave_out_of_accepted(workspace: Workspace, user_ids: Iterable[str]) -> None:
    """Forgotten users are no loss, and no hash of theirs may stay."""
    gone = set(id_hashes(pa.array(user_ids, pa.string())).tolist())
    for file in (path for path in (_accepted(workspace), _proposed(workspace)) if path.exists()):
        profile = Profile.model_validate_json(file.read_bytes())
        profile.events = [event for event in profile.events if event[1] not in gone]
        users = profile.smallest_hashes["user"]
        profile.smallest_hashes["user"] = [user for user in users if user not in gone]
        replace_text(file, profile.model_dump_json())


def propose(workspace: Workspace, profile: Profile) -> None:
    replace_text(_proposed(workspace), profile.model_dump_json())


def accept_proposed(workspace: Workspace) -> None:
    """Once the input has reached the snapshot, it is what the next is compared with."""
    replace_text(_accepted(workspace), _proposed(workspace).read_text("utf-8"))


def _accepted(workspace: Workspace) -> Path:
    return workspace.store.folder / "accepted-input.json"


def _proposed(workspace: Workspace) -> Path:
    return workspace.scratch / "input.json"
