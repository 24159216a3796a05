"""The files that a workspace gets a copy of."""

from fairsid.pipeline.code_hashes import PACKAGE
from fairsid.pipeline.params import PARAMS

# The wheel carries the checkout's own workspace files. An editable install finds them in place.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").exists() else PACKAGE.parents[1]
TEMPLATE_FILES = (
    PARAMS,
    "dvc.yaml",
    ".dvcignore",
    ".dvc/config",
    ".dvc/.gitignore",
    "flows/training.py",
    "flows/refresh.py",
    "flows/scoring.py",
    "bentos/service.py",
    "bentos/bentofile.yaml",
)
