"""The `serve:` section of params.yaml, as the service gets it."""

import json
import os
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator

from fairsid.live.arms import Experiment
from fairsid.settings import DeviceName, Settings

SETTINGS_FILE = "serve.json"
# In a workspace, where neither Git nor DVC looks.
OWN_EVENTS, OWN_EXPOSURE_LOG = "registry/events", "registry/exposure"


class ServeSettings(Settings):
    device: DeviceName = Field(
        "auto", description="cuda: the Bento asks for a GPU, and does not start without one."
    )
    workers: int = Field(1, ge=1, description="Processes, each with its own copy of the model.")
    snapshots: str | None = Field(
        None,
        pattern=r"^(s3://[^@]+|[^:]+)$",
        description="A folder or s3://BUCKET/PATH. Snapshots and hidden items are sent there, and "
        "Bentos follow it.",
    )
    include_users: bool = Field(
        True, description="Whether Bentos and serve.snapshots get users' ids and histories."
    )
    exposure_log: str | None = Field(
        None,
        min_length=1,
        description="A folder in which to log every recommended item. An A/B test always logs.",
    )
    learn_from_exposure: bool = Field(
        True, description="Whether the exposure log gives a run its impressions, if it has none."
    )
    events: str | None = Field(
        None,
        pattern=r"^(rediss?://[^@?]+|[^:]+)$",
        description="Where posted events are kept: a folder, or redis://HOST:PORT/0 for replicas. "
        "By default, in the workspace.",
    )
    event_days: float = Field(90, gt=0, le=36500, description="How long a posted event is kept.")
    events_per_second: int = Field(5000, ge=1, description="The most that each worker accepts.")
    arms: str | None = Field(
        None, description="An A/B test's versions and shares, the control first: 3=90,4=10."
    )
    experiment: str | None = Field(
        None, max_length=100, description="The test's label. A new one deals the users afresh."
    )

    @property
    def test(self) -> Experiment | None:
        return Experiment.of(self.arms, self.experiment) if self.arms else None

    @field_validator("arms")
    @classmethod
    def _are_arms(cls, arms: str | None) -> str | None:
        if arms is not None:
            Experiment.of(arms)
        return arms

    @classmethod
    def of_service(cls, folder: Path) -> Self:
        """A Bento's own. A variable such as FAIRSID_WORKERS overrides each, and empty is null."""
        file = folder / SETTINGS_FILE
        values = json.loads(file.read_bytes()) if file.exists() else {}
        for name in cls.model_fields:
            if (value := os.environ.get(_variable(name))) is not None:
                values[name] = value or None
        return cls(**values)

    def as_environment(self) -> dict[str, str]:
        return {_variable(name): "" if value is None else str(value) for name, value in self}

    def relative_to(self, root: Path) -> Self:
        paths = {name: getattr(self, name) for name in ("snapshots", "exposure_log", "events")}
        paths["exposure_log"] = self.exposure_log or (self.arms and OWN_EXPOSURE_LOG)
        local = {name: path for name, path in paths.items() if path and "://" not in path}
        return self.model_copy(
            update={name: str(root / Path(path).expanduser()) for name, path in local.items()}
        )


def _variable(name: str) -> str:
    return f"FAIRSID_{name.upper()}"
