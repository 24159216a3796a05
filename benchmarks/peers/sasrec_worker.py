"""RecTools' SASRec. It needs an older numpy than fairsid, so it has an environment of its own.

Each line of stdin is a call of one method of Worker, and each line of stdout the seconds it took.
"""

import logging
import sys
import time
import warnings
from contextlib import redirect_stdout
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

K = 10


def quiet_trainer() -> Trainer:
    return Trainer(
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


class Worker:
    def __init__(self, folder: Path) -> None:
        self.folder, self.logs = folder, {}
        for path in folder.glob("*.npz"):
            log = pd.DataFrame(dict(np.load(path)))
            log = log.assign(weight=1.0, datetime=pd.to_datetime(log.index, unit="s"))
            self.logs[path.stem] = Dataset.construct(log)
        self.best_sellers = np.argsort(-np.bincount(np.load(folder / "train.npz")["item_id"]))[:K]
        # The paper's dropout for Beauty. It pads every sequence, so a short one favours it.
        self.model = SASRecModel(
            n_factors=64,
            n_heads=2,
            dropout_rate=0.5,
            session_max_len=20,
            loss="sampled_softmax",
            n_negatives=128,
            lr=0.003,
            recommend_batch_size=1024,
            get_trainer_func=quiet_trainer,
        )

    def epoch(self) -> None:
        self.model.fit_partial(self.logs["train"], 1, 1)

    def keep(self) -> None:
        self.kept = deepcopy(self.model.torch_model.state_dict())

    def restore(self) -> None:
        self.model.torch_model.load_state_dict(self.kept)

    def recommend(self, name: str) -> None:
        users = self.logs[name].user_id_map.external_ids
        found = self.model.recommend(
            users, self.logs[name], K, filter_viewed=True, on_unsupported_targets="ignore"
        )
        lists = np.tile(self.best_sellers, (len(users), 1))  # For histories of new items only.
        lists[found["user_id"], found["rank"] - 1] = found["item_id"]
        np.save(self.folder / "lists.npy", lists)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    seed_everything(0)
    worker = Worker(Path(sys.argv[1]))
    print(0, flush=True)
    for line in sys.stdin:
        method, *arguments = line.split()
        start = time.perf_counter()
        with redirect_stdout(sys.stderr):
            getattr(worker, method)(*arguments)
        print(time.perf_counter() - start, flush=True)
