"""Bring a workspace's copied files up to date, keeping the user's edits."""

import re
import shutil
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairsid.errors import InputError
from fairsid.files import replace_text
from fairsid.tokenizer.text import LATIN
from fairsid.workspace.params import migrate
from fairsid.workspace.template import (
    PARAMS,
    PIPELINE,
    STAGES,
    TEMPLATE,
    TEMPLATE_FILES,
    params_path,
    read_yaml,
    yaml_for_editing,
    yaml_values,
)

# As the last release laid them down. What differs from them in a workspace is the user's edit.
RELEASED = Path(__file__).parent / "released"
FLOWS = [name for name in TEMPLATE_FILES if name.startswith("flows/")]
RETIRED_PACKAGE = re.compile(r"(?m)^\s*(from|import) fairsid\.pipeline\b")
RETIRED_LINES = re.compile(r"(?m)^ +(# Share to trade for showing items .*|new_item_budget: \S+)\n")
NEW_GATE_DEFAULTS = {"margin": (0.05, None), "fairness_margin": (0.2, 0.1)}
_ABSENT: Any = object()


def require_upgraded(root: Path) -> None:
    params, pipeline = yaml_values(params_path(root)), yaml_values(root / PIPELINE)
    missing = [f"{part} in {PIPELINE}" for part in _lacking(pipeline)]
    missing += [f"the setting {key} in {PARAMS}" for key in _unlisted(params)]
    missing += [f"today's imports in {name}" for name in FLOWS if _is_outdated(root / name)]
    if missing:
        raise InputError(
            f"{root.resolve()} was made by an earlier fairsid, and lacks {missing[0]}.\n"
            "Run `fairsid upgrade` there, which keeps your edits."
        )


def flow_file(root: Path, name: str) -> Path:
    """A copy that nobody has edited says no more than today's template."""
    path = root / (flow := f"flows/{name}.py")
    if _is_outdated(path) and path.read_bytes() == (RELEASED / f"{flow}.txt").read_bytes():
        return TEMPLATE / flow
    if _is_outdated(path):
        require_upgraded(root)
    return path


def upgrade(root: Path) -> list[str]:
    """What was changed. Each rewritten file's earlier text is kept beside it."""
    (params, notes), changes = _migrated(params_path(root)), []
    for name in TEMPLATE_FILES:
        if not (root / name).exists():
            (root / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(TEMPLATE / name, root / name)
            changes.append(f"{name}: it was missing, and is back.")
    pipeline = read_yaml(root / PIPELINE)
    if unlisted := _unlisted(params):
        notes += _add_settings(params)
    if set(unlisted) - {"recipe"}:  # It is the last release's.
        if params["embed"].get("model") == LATIN:  # It was the default.
            params["embed"]["model"] = "auto"
            notes.append("embed.model is now auto, which keeps that encoder for Latin script.")
        for name, (before, now) in NEW_GATE_DEFAULTS.items():
            if params["gate"].get(name) == before:
                params["gate"][name] = now
                notes.append(f"gate.{name} was the default, and is now {now or 'debias.budget'}.")
    changes += [f"{PARAMS}: {note}" for note in notes]
    if lacking := _lacking(pipeline):
        stages = [name for name in STAGES if name not in (pipeline.get("stages") or ())]
        text = (TEMPLATE / PIPELINE).read_text("utf-8")
        if edited := (root / PIPELINE).read_bytes() != (RELEASED / PIPELINE).read_bytes():
            merged = _merged(
                read_yaml(RELEASED / PIPELINE), pipeline, read_yaml(TEMPLATE / PIPELINE)
            )
            for name, stage in read_yaml(TEMPLATE / PIPELINE)["stages"].items():
                is_new = name not in read_yaml(RELEASED / PIPELINE)["stages"]
                if name in stages or (stages and is_new):
                    merged["stages"][name] = stage
                elif is_new:
                    _merged([], merged["stages"][name]["params"], stage["params"])
            text = _text(merged)
        _rewrite(root / PIPELINE, text)
        kept = ", and kept your edits" if edited else ""
        changes.append(f"{PIPELINE}: added {', '.join(lacking)}{kept}.")
    if notes:
        _rewrite(root / PARAMS, _text(params))
    return changes + [_merge_flow(root, name) for name in FLOWS if _is_outdated(root / name)]


def _is_outdated(flow: Path) -> bool:
    return flow.exists() and bool(RETIRED_PACKAGE.search(flow.read_text("utf-8")))


def _merge_flow(root: Path, name: str) -> str:
    import pygit2  # Every stage's process imports this module.

    files = RELEASED / f"{name}.txt", root / name, TEMPLATE / name
    with TemporaryDirectory() as scratch:
        git = pygit2.init_repository(scratch, bare=True)
        blobs = (git.create_blob(path.read_text("utf-8").encode()) for path in files)
        base, edited, new = (
            pygit2.IndexEntry(name, blob, pygit2.enums.FileMode.BLOB) for blob in blobs
        )
        merged = git.merge_file_from_index(base, edited, new)
    assert merged is not None
    if not merged.automergeable or RETIRED_PACKAGE.search(text := merged.contents):
        replace_text(root / f"{name}.merged", merged.contents)
        return (
            f"{name}: your edits meet ours. Finish {name}.merged by hand, and put it in its place."
        )
    _rewrite(root / name, text)
    return f"{name}: brought up to date" + (
        "." if edited.id == base.id else ", with your edits kept."
    )


def _migrated(path: Path) -> tuple[Any, list[str]]:
    """Retired lines go as text, since a key that is deleted takes the comments after it along."""
    notes = migrate(values := read_yaml(path))
    params = yaml_for_editing().load(RETIRED_LINES.sub("", path.read_text("utf-8")))
    migrate(params)
    params.update({key: value for key, value in values.items() if key not in params})
    return params, notes


def _lacking(pipeline: Mapping[str, Any]) -> list[str]:
    """DVC would not rerun a stage for a recipe that it does not follow."""
    stages = pipeline.get("stages") or {}
    lacking = [f"the stage {name}" for name in STAGES if name not in stages]
    follows = "recipe" in stages.get("train", {}).get("params", ())
    return lacking if follows else [*lacking, "the parameter recipe"]


def _unlisted(params: Mapping[str, Any]) -> list[str]:
    """DVC must find each section that a stage names."""
    return [key for key in ("objective", "rank", "recipe") if key not in params]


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
    if all(isinstance(side, Mapping) for side in (base, theirs, ours)):
        for key in {**base, **ours}:
            value = _merged(*(side.get(key, _ABSENT) for side in (base, theirs, ours)))
            if value is _ABSENT:
                theirs.pop(key, None)
            else:
                theirs[key] = value
    elif all(isinstance(side, list) for side in (base, theirs, ours)):
        for entry in (element for element in base if element not in ours and element in theirs):
            theirs.remove(entry)
        theirs.extend(
            [element for element in ours if element not in base and element not in theirs]
        )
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
