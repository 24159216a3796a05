"""End the processes that a run started when it ends, even by `kill -9`.

They inherit a mark in their environment. A watcher waits for our end of a pipe to close, and then
kills what bears the mark. A process group would not do: Prefect and torchrun start their own.
"""

import atexit
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

import psutil

MARK = "FAIRSID_RUN"


@contextmanager
def no_orphans() -> Iterator[None]:
    name, quiet = f"{MARK}_{uuid4().hex}", subprocess.DEVNULL
    watcher = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, name],
        stdin=subprocess.PIPE,
        stdout=quiet,
        stderr=quiet,
        start_new_session=True,
    )
    atexit.register(watcher.communicate)  # Not sooner: Prefect's server has work until then.
    os.environ[name] = "1"
    try:
        yield
    finally:
        del os.environ[name]


def _watch(name: str) -> None:
    sys.stdin.read()
    while marked := [
        process
        for process in psutil.process_iter(["environ"])
        if name in (process.info["environ"] or ())
    ]:
        for process in marked:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(marked, timeout=0.2)


if __name__ == "__main__":
    _watch(sys.argv[1])
