"""Parts that are added with a new file, and a line in their package's list."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any


def load_components(package: str, paths: Iterable[str]) -> dict[str, Any]:
    """Each `module.function` of the package, by the function's name."""
    named = (path.split(".") for path in paths)
    return {name: getattr(import_module(f"{package}.{module}"), name) for module, name in named}
