"""Training and decoding speed on a GPU, with generated items and histories.

python benchmarks/gpu.py [--items 12000 1000000]

Without a GPU it says so and ends. `--device cpu` runs the same code on the CPU.
"""

import argparse
import sys
import time

import numpy as np
import torch
from fairsid.model.ranking import rank
from timing import seconds

from fairsid.data.activity import Activity
from fairsid.data.cooccurrence import Pairs
from fairsid.data.events import Events
from fairsid.hardware import reproducible
from fairsid.model.network import GenerativeModel, ModelSettings
from fairsid.ranking.policy import Policy, Weights
from fairsid.ranking.scorer import Scorer
from fairsid.tokenizer.fitting import TokenizeSettings, fit_tokenizer
from fairsid.training.loop import TrainSettings, fit


def measure(items: int, events: int, device: torch.device) -> dict[str, float]:
    index, raw = np.arange(events), torch.randn(items, 64)
    log = Events(
        index // 10, np.random.default_rng(0).integers(items, size=events), index, index, 0 * index
    )
    fit_tokenizer(raw[:1000], TokenizeSettings(steps=20), device)  # Loads the libraries.
    counts, start = log.item_counts(items), time.perf_counter()
    with reproducible(0):  # As in a stage.
        tokenizer = fit_tokenizer(raw, TokenizeSettings(), device)
    fitting = time.perf_counter() - start
    model = GenerativeModel(tokenizer.code(raw, torch.tensor(counts)).to(device), ModelSettings())
    with reproducible(0):
        epoch = seconds(lambda: fit(model, log, TrainSettings(max_epochs=1), None), 1)

    weights = Weights(ids=0, similar=1, together=1, popular_taste=0.1)
    policy = Policy(beam_width=96, exact_up_to=30_000, exclude_seen=True, weights=weights)
    activity = Activity(counts, counts, (Pairs.of(log)[0].strongest(items),))
    scorer, users = (
        Scorer(model.eval(), policy, activity),
        log.histories(np.unique(log.user)[:4096]),
    )
    return {
        "tokenizer seconds": fitting,
        "targets a second": 0.9 * events / epoch,
        "ms a lone request": 1000 * seconds(lambda: rank(scorer, users[:1], 10), 50),
        "ms a batch of 16": 1000 * seconds(lambda: rank(scorer, users[:16], 10), 50),
        "users a second": len(users) / seconds(lambda: rank(scorer, users, 10), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, nargs="+", default=[12_000, 1_000_000])
    parser.add_argument("--events", type=int, default=500_000)
    parser.add_argument("--device", type=torch.device, default="cuda")
    options = parser.parse_args()
    if options.device.type == "cuda" and not torch.cuda.is_available():
        print("Skipped: torch finds no GPU.", file=sys.stderr)
        return
    for items in options.items:
        figures = measure(items, options.events, options.device)
        print(f"{items:,} items:", ", ".join(f"{v:,.1f} {name}" for name, v in figures.items()))


if __name__ == "__main__":
    main()
