"""Settings as users write them: nested mappings, and KEY=VALUE changes to them."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError

from fairsid.errors import InputError


def parse_overrides(assignments: Iterable[str] | None) -> dict[str, Any]:
    """Read each KEY=VALUE, the value as it would be read in params.yaml."""
    overrides = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f'"{assignment}" has no value. Write it as KEY=VALUE.')
        try:
            overrides[key.strip()] = YAML(typ="safe").load(value)
        except YAMLError:
            overrides[key.strip()] = value  # Text such as %d/%m/%Y is not YAML unless quoted.
    return overrides


def apply_overrides[SettingsT: BaseModel](
    kind: type[SettingsT], values: MutableMapping[str, Any], overrides: Mapping[str, Any]
) -> SettingsT:
    """Write dotted keys into `values`, then check the whole as settings of this kind."""
    for key, value in overrides.items():
        if key not in _setting_names(kind):
            raise InputError(_unknown_setting(kind, key))
        *sections, name = key.split(".")
        section = values
        for part in sections:
            if not isinstance(section.get(part), MutableMapping):
                section[part] = {}
            section = section[part]
        section[name] = value
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain(kind, error)) from None


def _setting_names(kind: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in kind.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _setting_names(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


def _unknown_setting(kind: type[BaseModel], key: str) -> str:
    names = list(_setting_names(kind))
    elsewhere = [name for name in names if name.split(".")[-1] == key.split(".")[-1]]
    nearest = get_close_matches(key, elsewhere or names, n=1, cutoff=0)[0]
    return f'There is no setting "{key}". Did you mean "{nearest}"?'


def _explain(kind: type[BaseModel], error: ValidationError) -> str:
    names = list(_setting_names(kind))
    lines: dict[str, str] = {}
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        reason = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            lines[key] = _unknown_setting(kind, key)
        elif name := next((name for name in names if f"{key}.".startswith(f"{name}.")), None):
            # A setting with several allowed types fails once for each.
            start = f"{lines[name]}, or" if name in lines else f"{name} is {problem['input']!r}:"
            lines[name] = f"{start} {reason[0].lower()}{reason[1:]}"
        else:
            lines[key] = f"{key or 'Settings'}: {reason}"
    return "\n".join(lines.values())
