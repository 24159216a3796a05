"""A blind test of the served model, beside boosted trees and simple rules.

python benchmarks/arena/run.py PEER_PYTHON FOLDER... [--ablate] [--never-sold 25000]

Each system gets a log without its last 5% of events, and the whole catalogue. Nothing is refreshed.
Each user who comes back is asked for once, with their history and the time of their next basket.
PEER_PYTHON has requirements.txt installed. Finished steps are kept under --work.
"""

import argparse
import json
import subprocess
import time
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import cut, demand_gap, ndcg

import fairsid
from fairsid import Recommender
from fairsid.progress import show_log
from fairsid.ranking.features import DEFAULT_GROUPS
from fairsid.ranking.sources import FILLERS
from fairsid.recommend.messages import Request

TREES = "boosted trees"


def served(data: Path, folder: Path, peer: Path, never_sold: int) -> Recommender:
    if not (folder / "rivals.json").exists():
        cut(data, folder, never_sold)
        subprocess.run([peer, Path(__file__).with_name("rivals.py"), folder], check=True)
    if not (folder / "model").exists():
        start = time.process_time()
        fairsid.fit(folder / "past.parquet", folder / "items.parquet").save(folder / "model")
        (folder / "seconds").write_text(f"{time.process_time() - start:.0f}")
    return Recommender.load(folder / "model")


def questions(asked: dict, timed: bool = True) -> list[Request]:
    def history(request: dict) -> list:
        pairs = zip(request["history"], request["times"], strict=True)
        return [{"item_id": item, "timestamp": when} if timed else item for item, when in pairs]

    return [
        Request(
            history=history(its),
            now=its["now"] if timed else None,
            exclude_seen=asked["exclude_seen"],
        )
        for its in asked["requests"]
    ]


def answer(recommender: Recommender, requests: list[Request]) -> tuple[list[list[str]], float]:
    """The lists, and the hits that their probabilities expect."""
    found = [its.items for its in recommender.recommend_many(requests)]
    expected = sum(item.probability for items in found for item in items)
    return [[item.item_id for item in items] for items in found], expected


def compare(recommender: Recommender, folder: Path, asked: dict) -> dict[str, float]:
    requests, past = asked["requests"], pd.read_parquet(folder / "past.parquet")
    rivals = json.loads((folder / "rivals.json").read_text())
    lists, expected = answer(recommender, questions(asked))
    ours, trees = ndcg(lists, requests), ndcg(rivals[TREES], requests)
    hits = sum(len(set(a) & set(b["targets"])) for a, b in zip(lists, requests, strict=True))
    return {
        "requests": len(requests),
        "best simple rule": max(
            ndcg(its, requests).mean() for n, its in rivals.items() if n != TREES
        ),
        TREES: trees.mean(),
        "fairsid": ours.mean(),
        "over the trees": ours.mean() / trees.mean(),
        "its 95% margin": 1.96 * (ours - trees).std() / len(ours) ** 0.5 / trees.mean(),
        "with bare ids": ndcg(answer(recommender, questions(asked, False))[0], requests).mean(),
        "its audit": recommender.bundle.audit["model"]["ndcg"],
        "demand gap: trees": demand_gap(rivals[TREES], requests, past),
        "demand gap: fairsid": demand_gap(lists, requests, past),
        "observed over expected": hits / expected,
        "slots with no event": 1 - pd.Series(np.ravel(lists)).isin(past.item_id).mean(),
        "CPU seconds of fit": int((folder / "seconds").read_text()),
    }


def ablate(recommender: Recommender, asked: dict) -> dict[str, float]:
    """The change in NDCG with a source off, or a group of features at its mean. No retraining."""
    scorer, requests = recommender.scorer, questions(asked)
    variants = {"all": scorer, "no correction": scorer.under(scorer.policy.at(0))}
    for name in (name for name in scorer.policy.sources if name not in FILLERS):
        others = {n: depth for n, depth in scorer.policy.sources.items() if n != name}
        variants[f"source.{name}"] = scorer.under(
            scorer.policy.model_copy(update={"sources": others})
        )
    for group in DEFAULT_GROUPS:
        ranker = deepcopy(scorer.ranker)
        if any(hidden := [name.startswith(f"{group}.") for name in ranker.shape.features]):
            ranker.scale[hidden] = 0
            variants[f"features.{group}"] = replace(scorer, ranker=ranker)
    found = {}
    for name, recommender.scorer in variants.items():
        found[name] = ndcg(answer(recommender, requests)[0], asked["requests"]).mean()
    recommender.scorer, whole = scorer, found.pop("all")
    return {name: value / whole - 1 for name, value in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--ablate", action="store_true")
    parser.add_argument("--never-sold", type=int, default=0)
    parser.add_argument("--work", type=Path, default=Path(".fairsid/benchmarks/arena"))
    options, table, ablations = parser.parse_args(), {}, {}
    show_log()
    for data in options.folders:
        folder = options.work / f"{data.name}{f'-{options.never_sold}' * bool(options.never_sold)}"
        recommender = served(data, folder, options.peer_python, options.never_sold)
        asked = json.loads((folder / "requests.json").read_text())
        table[data.name] = compare(recommender, folder, asked)
        if options.ablate:
            ablations[data.name] = ablate(recommender, asked)
    print(pd.DataFrame(table).round(4).to_string())
    ratios = [its["over the trees"] for its in table.values()]
    print(f"\nGeometric mean over the trees: {np.exp(np.log(ratios).mean()):.3f}")
    if ablations:
        print(f"\n{pd.DataFrame(ablations).round(3).to_string()}")


if __name__ == "__main__":
    main()
