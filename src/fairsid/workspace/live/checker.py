"""Run a refresh's checks in a second process, which imports their library while we import ours.

Great Expectations takes as long to import as all the rest of a small refresh does to run.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from fairsid.data.checks import CheckResult, run_checks

if TYPE_CHECKING:
    from fairsid.data.reading.inputs import Inputs

MAX_BYTES = 200_000_000  # More is not worth a copy.
_waiting: list[subprocess.Popen[bytes]] = []


@contextmanager
def checking_aside() -> Iterator[None]:
    """It ends with this process, whose end of its pipe then closes."""
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as checker:
        _waiting.append(checker)
        try:
            yield
        finally:
            _waiting.clear()
            checker.kill()


def check(inputs: "Inputs", suites: Path) -> list[CheckResult]:
    """Whatever stops the other process is met again here, and explained."""
    tables = inputs.events, inputs.items, inputs.impressions
    if _waiting and sum(table.nbytes for table in tables if table is not None) <= MAX_BYTES:
        answer, _ = _waiting.pop().communicate(pickle.dumps((inputs, suites)))
        with suppress(EOFError, pickle.UnpicklingError):
            return pickle.loads(answer)
    return run_checks(inputs, suites)


if __name__ == "__main__":
    gc.disable()
    for name in ("great_expectations", "fairsid.data.reading.inputs"):
        import_module(name)
    with sys.stdout.buffer as answers:
        pickle.dump(run_checks(*pickle.load(sys.stdin.buffer)), answers)
    os._exit(0)  # The refresh is waiting, and would wait for every module to be taken apart.
