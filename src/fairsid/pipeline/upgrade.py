"""Bring a workspace's copied files up to date, keeping the user's edits."""

import re
import shutil
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Any

from fairsid.errors import InputError
from fairsid.pipeline.params import PARAMS, migrate, params_path, read_yaml, yaml_for_editing
from fairsid.pipeline.stages import STAGES
from fairsid.pipeline.template import TEMPLATE, TEMPLATE_FILES
from fairsid.serving.store import replace_text
from fairsid.tokenizer.text import LATIN

PIPELINE = "dvc.yaml"
# As the last release laid it down. What differs from it in a workspace is the user's edit.
RELEASED = Path(__file__).parent / "released" / PIPELINE
RETIRED_LINES = re.compile(r"(?m)^ +(# Share to trade for showing items .*|new_item_budget: \S+)\n")
_ABSENT: Any = object()


def require_upgraded(root: Path) -> None:
    params, stages = read_yaml(params_path(root)), read_yaml(root / PIPELINE).get("stages") or ()
    missing = [f"the stage {name} in {PIPELINE}" for name in STAGES if name not in stages]
    missing += [f"the setting {key} in {PARAMS}" for key in _unlisted(params)]
    if missing:
        raise InputError(
            f"{root.resolve()} was made by an earlier fairsid, and lacks {missing[0]}.\n"
            "Run `fairsid upgrade` there, which keeps your edits."
        )


def upgrade(root: Path) -> list[str]:
    """What was changed. Each rewritten file's earlier text is kept beside it."""
    (params, notes), changes = _migrated(params_path(root)), []
    for name in TEMPLATE_FILES:
        if not (root / name).exists():
            (root / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(TEMPLATE / name, root / name)
            changes.append(f"{name}: it was missing, and is back.")
    pipeline = read_yaml(root / PIPELINE)
    if _unlisted(params):
        notes += _add_settings(params)
        if params["embed"].get("model") == LATIN:  # It was the default.
            params["embed"]["model"] = "auto"
            notes.append("embed.model is now auto, which keeps that encoder for Latin script.")
    changes += [f"{PARAMS}: {note}" for note in notes]
    if stages := [name for name in STAGES if name not in (pipeline.get("stages") or ())]:
        text = (TEMPLATE / PIPELINE).read_text("utf-8")
        if edited := (root / PIPELINE).read_bytes() != RELEASED.read_bytes():
            merged = _merged(read_yaml(RELEASED), pipeline, read_yaml(TEMPLATE / PIPELINE))
            for name in stages:
                merged["stages"].setdefault(name, read_yaml(TEMPLATE / PIPELINE)["stages"][name])
            text = _text(merged)
        _rewrite(root / PIPELINE, text)
        changes.append(f"{PIPELINE}: added {', '.join(stages)}{', and kept your edits' * edited}.")
    if notes:
        _rewrite(root / PARAMS, _text(params))
    return changes


def _migrated(path: Path) -> tuple[Any, list[str]]:
    """Retired lines go as text, since a key that is deleted takes the comments after it along."""
    notes = migrate(values := read_yaml(path))
    params = yaml_for_editing().load(RETIRED_LINES.sub("", path.read_text("utf-8")))
    migrate(params)
    params.update({key: value for key, value in values.items() if key not in params})
    return params, notes


def _unlisted(params: Mapping[str, Any]) -> list[str]:
    """DVC must find each section that a stage names."""
    return [key for key in ("objective", "rank") if key not in params]


def _add_settings(params: Any) -> list[str]:
    """Each new one, at its default. Values that the file has stay as they are."""
    added = []
    for key, default in read_yaml(TEMPLATE / PARAMS).items():
        if isinstance(default, Mapping) and isinstance(params.get(key), Mapping):
            new = {name: value for name, value in default.items() if name not in params[key]}
            params[key].update(new)
            added += [f"{key}.{name}" for name in new]
        elif key not in params:
            params[key] = dict(default) if isinstance(default, Mapping) else default
            added.append(key)
    return [f"added {', '.join(added)}."]


def _merged(base: Any, theirs: Any, ours: Any) -> Any:
    """The user's, with our changes since the base. Where both changed, the user's stands."""
    if ours == base:
        return theirs
    if all(isinstance(its, Mapping) for its in (base, theirs, ours)):
        for key in {**base, **ours}:
            value = _merged(*(its.get(key, _ABSENT) for its in (base, theirs, ours)))
            if value is _ABSENT:
                theirs.pop(key, None)
            else:
                theirs[key] = value
    elif all(isinstance(its, list) for its in (base, theirs, ours)):
        for entry in (its for its in base if its not in ours and its in theirs):
            theirs.remove(entry)
        theirs.extend([its for its in ours if its not in base and its not in theirs])
    elif theirs == base:
        return ours
    return theirs


def _text(values: Any) -> str:
    yaml_for_editing().dump(values, text := StringIO())
    return text.getvalue()


def _rewrite(path: Path, text: str) -> None:
    names = (
        path.with_name(f"{path.name}.before-upgrade{f'-{n}' * (n > 1)}") for n in range(1, 999)
    )
    shutil.copyfile(path, next(name for name in names if not name.exists()))
    replace_text(path, text)
