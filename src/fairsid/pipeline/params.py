"""Read and change params.yaml, keeping its comments."""

from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from fairsid.errors import InputError
from fairsid.overrides import apply_overrides
from fairsid.pipeline.settings import PipelineSettings

PARAMS = "params.yaml"


def params_path(folder: Path) -> Path:
    path = folder / PARAMS
    if not path.is_file():
        raise InputError(
            f"{folder.resolve()} is not a workspace: it has no {PARAMS}.\n"
            "Make one with `fairsid init`, or name one with -C."
        )
    return path


def read_params(folder: Path, overrides: Mapping[str, Any]) -> tuple[PipelineSettings, str]:
    """The settings with these changes, and the text that would store them. Nothing is written."""
    path = params_path(folder)
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    try:
        values = yaml.load(path)
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no settings. Restore it from Git or a new workspace.")
    settings = apply_overrides(PipelineSettings, values, overrides)
    text = StringIO()
    yaml.dump(values, text)
    return settings, text.getvalue()
