"""Who changed the champion, when and why. The registry's state follows from this log alone."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

Action = Literal["promote", "force", "rollback", "resume", "delete"]
CROWNING = ("promote", "force", "rollback")


class Change(BaseModel):
    time: datetime
    action: Action
    version: int | None
    previous: int | None  # The champion until then.
    by: str
    automatic: bool
    reason: str


@dataclass(frozen=True)
class Log:
    changes: list[Change]  # Oldest first.

    @property
    def champion(self) -> int | None:
        return next((c.version for c in reversed(self.changes) if c.action in CROWNING), None)

    @property
    def pause(self) -> Change | None:
        """The rollback that holds up automatic promotion, until a person resumes it."""
        last = [change for change in self.changes if change.action in ("rollback", "resume")][-1:]
        return last[0] if last and last[0].action == "rollback" else None

    @property
    def deleted(self) -> set[int]:
        return {c.version for c in self.changes if c.action == "delete" and c.version is not None}

    @property
    def withdrawn(self) -> set[int]:
        """Champions that a person replaced. No run brings them back."""
        withdrawn: set[int | None] = set()
        for change in self.changes:
            if change.action in CROWNING and not change.automatic:
                withdrawn = (withdrawn | {change.previous}) - {change.version}
        return {version for version in withdrawn if version is not None}

    @property
    def predecessor(self) -> int | None:
        """Where a rollback leads. A second one goes further back, never to and fro."""
        line: list[int | None] = []
        for change in self.changes:
            if change.action == "rollback":
                line = line[: line.index(change.version)] if change.version in line else line[:-1]
            elif change.action in CROWNING and not line:
                line = [change.previous]
            if change.action in CROWNING:
                line = [version for version in line if version != change.version] + [change.version]
        return next((v for v in reversed(line[:-1]) if v and v not in self.deleted), None)
