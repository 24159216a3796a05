"""Progress bars and log lines, both on stderr."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from rich import progress
from rich.console import Console

from fairsid.errors import printable


def track[T](steps: Sequence[T], description: str) -> Iterator[T]:
    """Show a bar while `steps` are consumed. A log file gets no bar."""
    console = Console(stderr=True)
    hidden = not (console.is_terminal or console.is_jupyter)
    with progress.Progress(
        console=console, transient=True, disable=hidden, redirect_stdout=False
    ) as bar:
        yield from bar.track(steps, description=description)


def show_log(stream: TextIO | None = None, prefix: str = "") -> None:
    """Send the package's log to stderr. Only commands call this for good."""
    logger, handler = logging.getLogger("fairsid"), logging.StreamHandler(stream)
    handler.setFormatter(_Printable(f"{prefix}%(message)s"))
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
    logger.propagate = False


@contextmanager
def showing_log() -> Iterator[None]:
    """For a long call from Python, unless the program has set up logging itself."""
    logger = logging.getLogger("fairsid")
    before = logger.handlers, logger.level, logger.propagate
    if not (logger.hasHandlers() or logger.level):
        show_log()
    try:
        yield
    finally:
        logger.handlers, level, logger.propagate = before
        logger.setLevel(level)


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))
