"""RecTools' SASRec, in an environment of its own: it needs an older NumPy than fairsid.

PEER benchmarks/peers/sasrec.py accuracy EVENTS.csv.gz [--size published] [--device cuda]
PEER benchmarks/peers/sasrec.py speed EVENTS.csv.gz [--size published]

`accuracy` follows the literature protocol. It keeps the weights with the best validation NDCG@10,
and tests those. Both print JSON.
"""

import argparse
import json
import logging
import sys
import time
import warnings
from copy import deepcopy
from statistics import median

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.callbacks import LambdaCallback
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.transformers.similarity import DistanceSimilarityModule

K, MAX_EPOCHS, PATIENCE, JUDGED_EVERY, TIMED_STEPS = 10, 200, 50, 5, 12
# From github.com/blondered/transformer_benchmark. For Beauty its README gives a width of 64, and
# configs/paper/loo/s3_vanilla.yaml one of 256. It pads every history, so the light one is quicker.
PUBLISHED = {"n_blocks": 1, "n_heads": 1, "dropout_rate": 0.2, "loss": "sampled_softmax"}
PUBLISHED |= {"n_factors": 64, "session_max_len": 50, "n_negatives": 256, "lr": 0.001}
SIZES = {
    "published": PUBLISHED,
    "wide": PUBLISHED | {"n_factors": 256},
    "light": PUBLISHED | {"session_max_len": 20, "n_negatives": 128},
}


class OneProduct(DistanceSimilarityModule):
    """The same logits, sooner: padding, which has no loss, is skipped, and no item is gathered."""

    def _get_pos_neg_logits(self, sessions, items, candidates) -> torch.Tensor:
        real, logits = candidates[..., 0] > 0, sessions.new_zeros(candidates.shape)
        logits[real] = (sessions[real] @ items.T).gather(1, candidates[real])
        return logits


def sasrec(
    size: str, device: str, scoring: type = DistanceSimilarityModule, **training: object
) -> SASRecModel:
    quiet = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    training |= dict.fromkeys(quiet, False)
    return SASRecModel(
        **SIZES[size],
        similarity_module_type=scoring,
        recommend_batch_size=1024,
        recommend_torch_device=device,
        get_trainer_func=lambda: Trainer(accelerator=device, devices=1, **training),
    )


def dataset(log: pd.DataFrame) -> Dataset:
    """The rows' order stands for time, so that events of one day keep theirs."""
    order = pd.to_datetime(np.arange(len(log)), unit="s").astype("datetime64[ns]")
    return Dataset.construct(log[["user_id", "item_id"]].assign(weight=1.0, datetime=order))


def recommend(model: SASRecModel, histories: Dataset) -> pd.DataFrame:
    users = histories.user_id_map.external_ids
    return model.recommend(users, histories, K, True, on_unsupported_targets="ignore")


def accuracy(log: pd.DataFrame, size: str, device: str, minutes: float) -> dict:
    """A target that no training event names counts as a miss."""
    from_end, end = log.groupby("user_id").cumcount(ascending=False), time.time() + 60 * minutes
    model, training = sasrec(size, device, OneProduct), dataset(log[from_end > 1])

    def quality(histories: Dataset, targets: pd.DataFrame) -> dict[str, float]:
        ranks = recommend(model, histories).merge(targets)["rank"]
        gains = 1 / np.log2(ranks + 1)
        return {"recall": len(ranks) / len(targets), "ndcg": gains.sum() / len(targets)}

    curve: dict[int, float] = {}
    for epoch in range(JUDGED_EVERY, MAX_EPOCHS + 1, JUDGED_EVERY):
        model.fit_partial(training, JUDGED_EVERY, JUDGED_EVERY)
        curve[epoch] = round(quality(training, log[from_end == 1])["ndcg"], 5)
        print(f"{size}, epoch {epoch}: validation NDCG@10 {curve[epoch]}", file=sys.stderr)
        if (best := max(curve, key=curve.get)) == epoch:
            kept = deepcopy(model.torch_model.state_dict())
        if epoch - best >= PATIENCE or time.time() > end:
            break
    model.torch_model.load_state_dict(kept)
    test = quality(dataset(log[from_end > 0]), log[from_end == 0])
    return {"size": size, "best epoch": best, "test": test, "validation": curve}


def speed(log: pd.DataFrame, size: str, device: str) -> dict:
    """Training is timed on a few steps. Its targets are those that are not padding."""
    marks, everyone = [], dataset(log)
    clock = LambdaCallback(on_train_batch_end=lambda *_: marks.append(time.perf_counter()))
    model = sasrec(size, device, max_steps=TIMED_STEPS, callbacks=[clock]).fit(everyone)

    def seconds(histories: Dataset) -> float:
        start = time.perf_counter()
        recommend(model, histories)
        return time.perf_counter() - start

    users = log.user_id.drop_duplicates()
    alone = [dataset(log[log.user_id == user]) for user in users.sample(100, random_state=0)]
    targets = log.groupby("user_id").size().sub(1).clip(upper=SIZES[size]["session_max_len"])
    return {
        "targets a second": targets.mean() * model.batch_size / median(np.diff(marks)),
        "ms a lone request": 1000 * median(map(seconds, alone)),
        "users a second": len(users) / median(map(seconds, [everyone] * 3)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["accuracy", "speed"])
    parser.add_argument("events")
    parser.add_argument("--size", choices=SIZES, default="published")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=np.inf, help="Stop training by then.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    seed_everything(options.seed)
    log = pd.read_csv(options.events).sort_values("timestamp", kind="stable")
    log = pd.DataFrame({name: pd.factorize(log[name])[0] for name in ("user_id", "item_id")})
    if options.measure == "speed":
        print(json.dumps(speed(log, options.size, options.device)))
    else:
        print(json.dumps(accuracy(log, options.size, options.device, options.minutes)))


if __name__ == "__main__":
    main()
