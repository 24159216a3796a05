"""The files that a workspace gets a copy of, and their YAML."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from fairsid.errors import InputError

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


def params_path(folder: Path) -> Path:
    path = folder / PARAMS
    if not path.is_file():
        raise InputError(
            f"{folder.resolve()} is not a workspace: it has no {PARAMS}.\n"
            "Make one with `fairsid init`, or name one with -C."
        )
    return path


def yaml_for_editing() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml


def read_yaml(path: Path) -> Any:
    try:
        values = yaml_for_editing().load(path)
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no settings. Restore it from Git or a new workspace.")
    return values


def yaml_values(path: Path) -> Any:
    """Parsed once while the file stays the same, so they are not for editing."""
    return _yaml_values(path, path.read_bytes())


@lru_cache(8)
def _yaml_values(path: Path, content: bytes) -> Any:
    return read_yaml(path)
