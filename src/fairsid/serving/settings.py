"""The `serve:` section of params.yaml, as the service gets it."""

import json
import os
from pathlib import Path
from typing import Self

from pydantic import Field

from fairsid.hardware import DeviceName
from fairsid.settings import Settings

SETTINGS_FILE = "serve.json"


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
        None, min_length=1, description="A folder in which to log every recommended item."
    )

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
        paths = {name: getattr(self, name) for name in ("snapshots", "exposure_log")}
        local = {name: path for name, path in paths.items() if path and "://" not in path}
        return self.model_copy(
            update={name: str(root / Path(path).expanduser()) for name, path in local.items()}
        )


def _variable(name: str) -> str:
    return f"FAIRSID_{name.upper()}"
