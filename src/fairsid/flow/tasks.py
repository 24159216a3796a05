"""What the flows share: tasks with live logs and retries, their artifacts, and a failure's hook.

Inside `without_prefect`, flows and steps are plain functions, and Prefect is not even imported.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from fairsid.audit.results import Audit
from fairsid.errors import TransientError

if TYPE_CHECKING:
    from fairsid.release.promotion import Outcome
    from fairsid.workspace.workspace import Workspace

RETRY_SECONDS = [2.0, 20.0]
_is_plain = ContextVar("is_plain", default=False)


@contextmanager
def without_prefect() -> Iterator[None]:
    before = _is_plain.set(True)
    try:
        yield
    finally:
        _is_plain.reset(before)


def flow(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Prefect's decorator."""
    if _is_plain.get():
        return lambda steps: steps
    import prefect

    return prefect.flow(**options)


def step(work: Callable[..., Any], name: str | None = None) -> Any:
    """A task that is tried again after a crash or a network's failure, but not after bad input."""
    if _is_plain.get():
        return partial(_with_retries, work)
    from prefect import get_run_logger, task
    from prefect.cache_policies import NO_CACHE

    @wraps(work)
    def logged(*arguments: Any) -> Any:
        logger, handler = logging.getLogger("fairsid"), _ToTaskRun(get_run_logger())
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            return work(*arguments)
        finally:
            logger.removeHandler(handler)

    return task(
        name=name or work.__name__,
        cache_policy=NO_CACHE,  # DVC decides what is up to date.
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=lambda task, run, state: isinstance(state.data, TransientError),
    )(logged)


def _with_retries(work: Callable[..., Any], *arguments: Any) -> Any:
    for seconds in RETRY_SECONDS:
        with suppress(TransientError):
            return work(*arguments)
        time.sleep(seconds)
    return work(*arguments)


class _ToTaskRun(logging.Handler):
    def __init__(self, target: Any) -> None:
        super().__init__()
        self.target = target

    def emit(self, record: logging.LogRecord) -> None:
        self.target.log(record.levelno, "%s", record.getMessage(), exc_info=record.exc_info)


def publish_summary(workspace: "Workspace", outcome: "Outcome") -> None:
    if _is_plain.get():
        return
    from prefect.artifacts import create_table_artifact

    audit = Audit.load(workspace.store.bundle(outcome.version))
    figures = "recall", "ndcg", "demand_gap", "coverage"
    rows = [
        {"system": name, **{key: round(getattr(quality, key), 4) for key in figures}}
        for name, quality in ({f"version {outcome.version}": audit.model} | audit.baselines).items()
    ]
    verdict = _as_text([outcome.summary, *outcome.verdict.reasons])
    create_table_artifact(rows, key="fairsid-audit", description=verdict)


def on_failure(flow: Any, flow_run: Any, state: Any) -> None:
    from prefect.artifacts import create_markdown_artifact

    lines = [f"{flow.name} stopped.", *(state.message or "").splitlines()]
    create_markdown_artifact(_as_text(lines), key="fairsid-failure")


def _as_text(lines: list[str]) -> str:
    """A block of code, in which no name from the user's data is read as Markdown."""
    return "\n".join(f"    {part}" for line in lines for part in line.splitlines())
