"""Requests and batches of workspaces' champions, beside an exact dot-product search.

python benchmarks/decoding.py WORKSPACE... [--device cuda]

The dot-product search is given each user's vector, and only multiplies and takes the top ten.
"""

import argparse
from itertools import cycle
from pathlib import Path

import pandas as pd
import torch
from timing import seconds

from fairsid import Recommender
from fairsid.ragged import Ragged
from fairsid.ranking.lists import rank

USERS, K = 2000, 10


def measure(recommender: Recommender) -> dict[str, float]:
    scorer, queries = (
        recommender.scorer,
        recommender.snapshot.queries(recommender.snapshot.newest_time)[:USERS],
    )
    units = scorer.state.generator.units
    users = cycle(recommender.snapshot.user_ids[:USERS].to_pylist())
    vectors = scorer.profiles(queries[:256]).dense

    def search(size: int) -> object:
        return [(part @ units.T).topk(K).indices.cpu() for part in vectors.split(size)]

    exact = scorer.under(scorer.policy.model_copy(update={"exact_up_to": len(units)}))
    wanted = Ragged.from_lists(rank(exact, queries[:200], K).items.tolist())
    return {
        "items": len(units),
        "ms a lone request": 1000 * seconds(lambda: recommender.recommend(next(users)), 500),
        "ms a batch of 16": 1000 * seconds(lambda: recommender.lists(queries[:16], K), 50),
        "users a second": len(queries) / seconds(lambda: recommender.lists(queries, K), 3),
        "dot product: users a second": len(vectors)
        / min(seconds(lambda size=size: search(size), 1) for size in (16, 64, 256)),
        "share of the exact top ten": wanted.holds(rank(scorer, queries[:200], K).items).mean(),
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
