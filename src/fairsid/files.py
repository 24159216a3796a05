"""Files that are there whole or not at all, whatever a crash or a full disk does."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file to write. If it is written, it takes this path's place."""
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    try:
        yield partial
        if partial.exists():
            flush(partial)
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def replace_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, "utf-8")


def flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
