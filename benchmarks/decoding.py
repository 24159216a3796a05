"""Requests and batches of workspaces' champions, beside an exact dot-product search.

python benchmarks/decoding.py WORKSPACE... [--device cuda]

The dot-product search is given each user's vector, and only multiplies and takes the top ten.
"""

import argparse
from itertools import cycle
from pathlib import Path

import pandas as pd
import torch
from fairsid.model.ranking import rank
from timing import seconds

from fairsid import Recommender
from fairsid.ragged import Ragged

USERS, K = 2000, 10


def measure(recommender: Recommender) -> dict[str, float]:
    scorer, histories = recommender.scorer, recommender.snapshot.histories[:USERS]
    users = cycle(recommender.snapshot.user_ids[:USERS].to_pylist())
    queries = scorer.query(histories[:256]).dense

    def search(size: int) -> object:
        return [(part @ scorer.units.T).topk(K).indices.cpu() for part in queries.split(size)]

    exact = scorer.under(
        scorer.policy.model_copy(update={"exact_up_to": len(scorer.units)}), scorer.head
    )
    wanted = Ragged.from_lists(rank(exact, histories[:200], K).items.tolist())
    return {
        "items": len(scorer.units),
        "ms a lone request": 1000 * seconds(lambda: recommender.recommend(next(users)), 500),
        "ms a batch of 16": 1000 * seconds(lambda: recommender.lists(histories[:16], K), 50),
        "users a second": len(histories) / seconds(lambda: recommender.lists(histories, K), 3),
        "dot product: users a second": len(queries)
        / min(seconds(lambda size=size: search(size), 1) for size in (16, 64, 256)),
        "share of the exact top ten": wanted.holds(rank(scorer, histories[:200], K).items).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspaces", type=Path, nargs="+")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    table = {
        folder.name: measure(Recommender.load(folder, "latest", options.device))
        for folder in options.workspaces
    }
    print(f"{torch.get_num_threads()} threads", pd.DataFrame(table).round(2).to_string(), sep="\n")


if __name__ == "__main__":
    main()
