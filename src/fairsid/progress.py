"""Progress bars and log lines, both on stderr."""

import logging
from collections.abc import Iterator, Sequence
from typing import TextIO, TypeVar

from rich import progress
from rich.console import Console

T = TypeVar("T")


def track(steps: Sequence[T], description: str) -> Iterator[T]:
    """Show a bar while `steps` are consumed. A log file gets no bar."""
    console = Console(stderr=True)
    hidden = not (console.is_terminal or console.is_jupyter)
    with progress.Progress(
        console=console, transient=True, disable=hidden, redirect_stdout=False
    ) as bar:
        yield from bar.track(steps, description=description)


def show_log(stream: TextIO | None = None, prefix: str = "") -> None:
    """Send the package's log to stderr. Only commands call this, never the library."""
    logger, handler = logging.getLogger("fairsid"), logging.StreamHandler(stream)
    handler.setFormatter(logging.Formatter(f"{prefix}%(message)s"))
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
    logger.propagate = False
