"""Compare an export with the last accepted one. A stale or cut one is valid row by row."""

import logging
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from fairsid.data.id_hashes import id_hashes
from fairsid.data.reading.settings import DataSettings
from fairsid.errors import InputError
from fairsid.serving.store import replace_text
from fairsid.settings import Settings

if TYPE_CHECKING:
    from fairsid.data.reading.inputs import Inputs
    from fairsid.pipeline.workspace import Workspace

SAMPLED_IDS = 500
# A log may lose this many of its newest events, as when a user is forgotten, and not be stale.
FORGIVEN_SHARE, MIN_FORGIVEN, MAX_FORGIVEN = 0.001, 10, 1000

logger = logging.getLogger(__name__)


class IntakeSettings(Settings):
    max_shrinkage: float = Field(
        0.2, ge=0, le=1, description="Share of its rows that an input may lose between two runs."
    )
    max_growth: float = Field(
        5, ge=1, description="How many times larger the event log may become."
    )
    min_overlap: float = Field(
        0.5, ge=0, le=1, description="Share of the last log's users, and items, that must remain."
    )
    max_mix_change: float = Field(
        0.25, ge=0, le=1, description="Share of the rows that may change their event type."
    )


class Profile(BaseModel):
    reading: dict[str, Any]  # The settings, with which the rest would change on purpose.
    rows: dict[str, int]
    last_time: int | None
    nearly_last_time: int | None
    smallest_hashes: dict[str, list[int]]  # Of users and of items: the same sample every time.
    mix: dict[str, float]  # Shares of the rows, by event type or by the reason for dropping them.

    @classmethod
    def of(cls, inputs: "Inputs", settings: DataSettings) -> Self:
        from fairsid.data.reading.columns import fold

        summary, times = inputs.summary, inputs.events["time"]
        forgiven = int(np.clip(FORGIVEN_SHARE * len(times), MIN_FORGIVEN, MAX_FORGIVEN))
        dropped = {f"dropped: {why}": n for why, n in summary.dropped.items() if ":" not in why}
        mix = Counter(dropped if summary.event_types else dropped | {"events": summary.events})
        for kind, count in summary.event_types.items():
            mix[fold(kind)] += count
        return cls(
            reading=settings.model_dump(
                exclude={"events", "items", "impressions", "users", "attribute_columns"}
            ),
            rows={
                "events": summary.events,
                "items": len(inputs.listed_ids),
                "impressions": summary.impressions,
            },
            last_time=times[-1].as_py() if summary.has_times else None,
            nearly_last_time=times[-forgiven:][0].as_py() if summary.has_times else None,
            smallest_hashes={
                name: _smallest_hashes(inputs.events[f"{name}_id"]) for name in ("user", "item")
            },
            mix={name: count / sum(mix.values()) for name, count in mix.items()},
        )


def check_against_accepted(workspace: "Workspace", profile: Profile) -> None:
    if not _accepted(workspace).exists():
        return
    last = Profile.model_validate_json(_accepted(workspace).read_bytes())
    if last == profile:
        logger.info("The log is the same as at the last run.")
    if last.reading == profile.reading and (
        changes := large_changes(last, profile, workspace.settings.intake)
    ):
        remedy = "Check the export. If it is right, run again with --accept-input."
        lines = ["The input differs too much from the last accepted one:", *changes]
        raise InputError("\n  ".join(lines) + f"\n{remedy}")


def large_changes(last: Profile, new: Profile, limits: IntakeSettings) -> list[str]:
    changes = []
    for name, rows in new.rows.items():
        before = last.rows[name]
        grown = name == "events" and rows > limits.max_growth * before
        if grown or 0 < rows < (1 - limits.max_shrinkage) * before:
            changes.append(f"It has {rows:,} {name}, and had {before:,}.")
    if last.last_time and last.nearly_last_time and (new.last_time or 0) < last.nearly_last_time:
        changes.append(
            f"It ends at {_moment(new.last_time)}, and ended at {_moment(last.last_time)}."
        )
    for name, hashes in new.smallest_hashes.items():
        # Beyond the largest of a full sample, the new log may have an id or not.
        reach = hashes[-1] if len(hashes) == SAMPLED_IDS else np.inf
        asked = {its for its in last.smallest_hashes[name] if its <= reach}
        if len(asked.intersection(hashes)) < limits.min_overlap * len(asked):
            share = len(asked.intersection(hashes)) / len(asked)
            changes.append(f"It has about {share:.0%} of the earlier {name} ids.")
    shifts = {kind: new.mix.get(kind, 0) - last.mix.get(kind, 0) for kind in last.mix | new.mix}
    if sum(map(abs, shifts.values())) / 2 > limits.max_mix_change:
        kind = max(shifts, key=lambda kind: abs(shifts[kind]))
        now, before_share = new.mix.get(kind, 0), last.mix.get(kind, 0)
        changes.append(f'{now:.0%} of its rows are "{kind}", and {before_share:.0%} were.')
    return changes


def propose(workspace: "Workspace", profile: Profile) -> None:
    replace_text(workspace.scratch / "input.json", profile.model_dump_json())


def accept_proposed(workspace: "Workspace") -> None:
    """Once the input has reached the snapshot, it is what the next is compared with."""
    replace_text(_accepted(workspace), (workspace.scratch / "input.json").read_text("utf-8"))


def _accepted(workspace: "Workspace") -> Path:
    return workspace.store.folder / "accepted-input.json"


def _smallest_hashes(ids: pa.ChunkedArray) -> list[int]:
    return np.sort(id_hashes(pc.unique(ids)))[:SAMPLED_IDS].tolist()


def _moment(time: int | None) -> str:
    return "no known time" if time is None else f"{datetime.fromtimestamp(time / 1000, UTC):%F %T}"
