"""What rules add to a lone request, in Python.

python benchmarks/pages/speed.py SAVED [--group price] [--value price] [--users 300]

SAVED is a workspace or a saved model. Each kind is asked for the same users, in a shuffled order.
"""

import argparse
import time
from itertools import product
from random import Random
from statistics import median

import torch

from fairsid import Recommender


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("saved")
    options.add_argument("--group", default="price", help="The column to cap by.")
    options.add_argument("--value", default="price", help="A column of numbers.")
    options.add_argument("--users", type=int, default=300)
    chosen = options.parse_args()
    torch.set_num_threads(1)
    recommender = Recommender.load(chosen.saved, device="cpu")
    items = recommender.snapshot.items.to_pandas()
    low, middle, high = items[chosen.value].quantile([0.05, 0.5, 0.9]).tolist()
    rules = {
        "where": {chosen.value: {"min": low}},
        "boost": [
            {"where": {chosen.value: {"max": middle}}, "factor": 1.5},
            {"where": {chosen.value: {"min": high}}, "factor": 0.5},
        ],
        "value": chosen.value,
        "max_per": {chosen.group: 3},
        "max_seen": 6,
        "variety": 0.5,
        "offset": 10,
    }
    cart = items.item_id[recommender.scorer.state.best_sellers[:60:20]].tolist()
    kinds = {
        "plain": {},
        "all rules": rules,
        "reasons": {"explain": True},
        "all rules and reasons": rules | {"explain": True},
        "a cart": {"basket": cart},
        "a cart, all rules and reasons": rules | {"basket": cart, "explain": True},
    }
    times: dict[str, list[float]] = {name: [] for name in kinds}
    turns = list(product(recommender.snapshot.user_ids[: chosen.users].to_pylist(), kinds)) * 2
    Random(0).shuffle(turns)  # Or the first kind would pay for each user's cold caches.
    for user, name in turns:
        start = time.process_time()
        recommender.recommend(user, **kinds[name])
        times[name].append(time.process_time() - start)
    for name, seconds in times.items():
        ratio = median(seconds) / median(times["plain"])
        print(f"{name:30} {1000 * median(seconds):5.2f} ms of CPU {ratio:5.2f} x")


if __name__ == "__main__":
    main()
