"""Generative recommendation that is fair to the long tail and honest about its probabilities."""

import os
import sys
from importlib import import_module
from typing import Any

from fairsid.threads import respect_cpu_limit

__version__ = "0.1.0"

if sys.platform == "win32":
    sys.exit("fairsid does not run on Windows. Use it in WSL: `wsl --install` sets that up.")
respect_cpu_limit()

# Set before any of these libraries is imported, and inherited by every process we start.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "DVC_NO_ANALYTICS": "1",
    "BENTOML_DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # It would ask a service of the Hub's to convert.
    "GX_ANALYTICS_ENABLED": "false",
}.items():
    os.environ.setdefault(_name, _value)

_PUBLIC = {
    "InputError": "fairsid.errors",
    "IsotonicLayer": "fairsid.calibration.isotonic",
    "Recommender": "fairsid.recommend.recommender",
    "fit": "fairsid.flow.fit",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    """Import on first use: torch alone takes seconds."""
    if name not in _PUBLIC:
        raise AttributeError(f"module 'fairsid' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)
