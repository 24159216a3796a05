"""The files that a workspace gets a copy of."""

from pathlib import Path

from ruamel.yaml import YAML

PACKAGE, PARAMS, PIPELINE = Path(__file__).parents[1], "params.yaml", "dvc.yaml"
# The wheel carries the checkout's own workspace files. An editable install finds them in place.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").exists() else PACKAGE.parents[1]
TEMPLATE_FILES = (
    PARAMS,
    PIPELINE,
    ".dvcignore",
    ".dvc/config",
    ".dvc/.gitignore",
    "flows/training.py",
    "flows/refresh.py",
    "flows/scoring.py",
    "bentos/service.py",
    "bentos/bentofile.yaml",
)
STAGES = tuple(YAML(typ="safe").load(TEMPLATE / PIPELINE)["stages"])  # In the order that they run.
