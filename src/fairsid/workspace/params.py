"""Read and change params.yaml, keeping its comments."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAMLError

from fairsid.errors import InputError
from fairsid.files import replace_text
from fairsid.overrides import apply_overrides
from fairsid.training.recipes import AUTO, FOLLOW_THE_RECIPE
from fairsid.workspace.settings import PipelineSettings, flatten
from fairsid.workspace.template import params_path, read_yaml, yaml_for_editing, yaml_values


def migrate(values: Any) -> list[str]:
    """Map or remove the settings that have lost their meaning, and say so."""
    return _free_for_recipes(values) + _retire_new_item_budget(values)


def _free_for_recipes(values: Any) -> list[str]:
    """A file from before the recipes spells out defaults, which would overrule them."""
    if "recipe" in values:
        return []
    defaults, freed = flatten(PipelineSettings().model_dump()), []
    for name in FOLLOW_THE_RECIPE:
        section, field = name.split(".")
        if (
            isinstance(given := values.get(section), dict)
            and given.get(field, AUTO) == defaults[name]
        ):
            given[field] = AUTO
            freed.append(name)
    return [f"{', '.join(freed)}: auto now stands for their defaults."] if freed else []


def _retire_new_item_budget(values: Any) -> list[str]:
    debias = values.get("debias")
    if not isinstance(debias, dict) or "new_item_budget" not in debias:
        return []
    budget = debias.pop("new_item_budget")
    if budget == 0:
        values.setdefault("rank", {})["new_item_share"] = 0
        return ["debias.new_item_budget: 0 is now rank.new_item_share: 0."]
    return [
        f"removed debias.new_item_budget: {budget}. The ranker learns what new items are worth."
    ]


def read_settings(folder: Path) -> PipelineSettings:
    migrate(values := deepcopy(yaml_values(params_path(folder))))
    return apply_overrides(PipelineSettings, values, {})


def read_params(folder: Path, overrides: Mapping[str, Any]) -> tuple[PipelineSettings, str]:
    """The settings with these changes, and the text that would store them. Nothing is written."""
    migrate(values := read_yaml(params_path(folder)))
    settings = apply_overrides(PipelineSettings, values, overrides)
    yaml_for_editing().dump(values, text := StringIO())
    return settings, text.getvalue()


@contextmanager
def overriding(folder: Path, overrides: Mapping[str, Any]) -> Iterator[None]:
    """They are kept in params.yaml, unless what follows ends in bad input."""
    original = (path := params_path(folder)).read_text("utf-8")
    if overrides:
        replace_text(path, read_params(folder, overrides)[1])
    try:
        yield
    except InputError:
        if overrides:
            replace_text(path, original)
        raise


def operating_settings(
    folder: Path, trained: Mapping[str, Any], error: InputError
) -> PipelineSettings:
    """Only the sections that matter once a model is trained. error: what is wrong with the whole.

    trained: the latest model's settings, which stand in for a faulty section that they have.
    """
    values: dict[str, Any] = {}
    for section in re.split(r"(?m)^(?=\w+:)", params_path(folder).read_text("utf-8")):
        with suppress(YAMLError, TypeError, ValueError):  # Each on its own, as one may be no YAML.
            values.update(yaml_for_editing().load(section))
    if not {"serve", "registry"} <= values.keys():  # Without them, a recall would go nowhere.
        raise error
    chosen = {name: values[name] for name in ("serve", "registry")}
    for name in ("device", "data", "intake"):
        for source in (trained, values):
            with suppress(KeyError, InputError):
                apply_overrides(PipelineSettings, {name: source[name]}, {})
                chosen[name] = source[name]
    return apply_overrides(PipelineSettings, chosen, {})
