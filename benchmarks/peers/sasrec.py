"""Drive sasrec_worker.py on fairsid's own split."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fairsid.data.dataset import Dataset
from fairsid.ragged import Array, Ragged

WORKER = Path(__file__).with_name("sasrec_worker.py")


@contextmanager
def sasrec(
    python: Path, dataset: Dataset, **histories: Ragged
) -> Iterator[tuple[Callable[[str], float], Callable[[], Array]]]:
    """Two functions: one runs a command and gives its seconds, one gives the latest lists."""
    with TemporaryDirectory() as scratch:
        folder, training = Path(scratch), dataset.events.training
        logs = {name: rows.pairs() for name, rows in histories.items()}
        for name, (users, items) in (logs | {"train": (training.user, training.item)}).items():
            np.savez(folder / name, user_id=users, item_id=items)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([python, WORKER, folder], text=True, **pipes) as worker:

            def call(command: str) -> float:
                print(command, file=worker.stdin, flush=True)
                return float(worker.stdout.readline())

            worker.stdout.readline()
            yield call, lambda: np.load(folder / "lists.npy")
