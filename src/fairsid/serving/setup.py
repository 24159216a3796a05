"""What BentoML needs to build or supervise the service. Only its workers have to load torch."""

import os
from pathlib import Path
from typing import Any

from fairsid.errors import InputError
from fairsid.serving.connections import close_stalled_connections
from fairsid.serving.guard import TOKEN_VARIABLE
from fairsid.serving.settings import ServeSettings
from fairsid.store.manifest import verify
from fairsid.store.store import Store

TIMEOUT_SECONDS = 20  # BentoML keeps 4 kB of every request for this long, answered or not.
IN_CONTAINER = "BENTOML_CONTAINERIZED" in os.environ
WAITS_VARIABLE = "FAIRSID_WAITS"  # A shop with no export collects events before it has a model.


class Setup:
    """In a Bento, the model lies beside the service. `fairsid serve` names a workspace instead."""

    def __init__(self, beside: Path) -> None:
        self.store = Store(Path(os.environ.get("FAIRSID_FOLDER", beside)))
        self.model = os.environ.get("FAIRSID_MODEL", "champion")
        self.settings = ServeSettings.of_service(beside)
        self.test = self.settings.test
        self.models = [arm.model for arm in self.test.arms] if self.test else [self.model]
        close_stalled_connections()

    @property
    def waits(self) -> bool:
        has_model = self.store.champion() and self.store.current("snapshot")
        return (
            bool(os.environ.get(WAITS_VARIABLE)) and self.models == ["champion"] and not has_model
        )

    @property
    def options(self) -> dict[str, Any]:
        """For `bentoml.service`. A container's ports are reached from outside its loopback."""
        gpu = {"resources": {"gpu": 1}} if self.settings.device == "cuda" else {}
        host = "0.0.0.0" if IN_CONTAINER else "127.0.0.1"
        # BentoML's own metrics keep a series for every path that anyone has asked for.
        fixed = {
            "http": {"host": host},
            "metrics": {"enabled": False},
            "traffic": {"timeout": TIMEOUT_SECONDS},
        }
        return {"workers": self.settings.workers, **fixed, **gpu}

    def check(self) -> None:
        """Before any worker starts, since BentoML would restart a failing one for ever."""
        if self.settings.device == "cuda":
            from fairsid.hardware import pick_device

            pick_device("cuda")
        if IN_CONTAINER and not os.environ.get(TOKEN_VARIABLE):
            raise InputError(f"In a container, the service needs a token in {TOKEN_VARIABLE}.")
        if self.test and not self.settings.exposure_log:
            raise InputError("An A/B test needs an exposure log. Set FAIRSID_EXPOSURE_LOG.")
        if not self.waits:
            bundles = [self.store.bundle(self.store.resolve(model)) for model in self.models]
            for part in (*bundles, self.store.snapshot(), *filter(None, [self.store.amendments()])):
                verify(part)
        if self.settings.exposure_log:
            Path(self.settings.exposure_log).mkdir(parents=True, exist_ok=True)
