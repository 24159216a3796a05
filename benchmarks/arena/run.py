"""A blind test of the served model, beside boosted trees and simple rules.

python benchmarks/arena/run.py TREES FOLDER... [--never-sold 25000]

Each system gets a log without its last 5% of events, and the whole catalogue. Nothing is refreshed.
Each user who comes back is asked for once, with their history and the time of their next basket.
TREES is a Python that has requirements.txt. Finished steps are kept under --work.
"""

import argparse
import json
import re
import resource
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import cut, demand_gap, ndcg
from scipy.stats import gmean

from fairsid import Recommender
from fairsid.data.checks import write_default_suites
from fairsid.data.reading.inputs import read_inputs
from fairsid.overrides import apply_overrides
from fairsid.progress import show_log
from fairsid.ranking.policy import Policy
from fairsid.ranking.scorer import Scorer
from fairsid.recommend.messages import Request
from fairsid.stages import run_stage
from fairsid.stages.outputs import SERVED_POLICY, read_policy
from fairsid.stages.validate import validate
from fairsid.store.bundle import Bundle
from fairsid.workspace.settings import PipelineSettings
from fairsid.workspace.template import STAGES
from fairsid.workspace.workspace import Workspace

TREES, PLAIN, DEFAULT = "Boosted trees", "No balancing", "**Offsets, the default**"
COSTS = "fit.seconds", "rivals.seconds"
# Each reruns the stage `balance`, which trains nothing.
VARIANTS = {
    "Re-ranking by recent popularity, on the same budget": {"debias.frequencies": "recent"},
    "Offsets with `debias.budget=0.15`": {"debias.budget": 0.15},
}


def train(folder: Path) -> None:
    """Save what `fairsid.fit` gives, and keep the stages' outputs."""
    show_log()
    workspace = Workspace(folder / "stages", PipelineSettings())
    write_default_suites(workspace.expectations)
    inputs = folder / "past.parquet", folder / "items.parquet", None, workspace.settings.data
    validate(read_inputs(*inputs), workspace, workspace.output("validate"))
    for stage in STAGES[1:]:
        run_stage(workspace, stage)
    bundle = Bundle.load(workspace.bundle, workspace.device)
    Recommender(bundle, workspace.snapshot()).save(folder / "model")


def rebalanced(folder: Path, name: str) -> Policy:
    settings = apply_overrides(PipelineSettings, {}, VARIANTS[name])
    run_stage(workspace := Workspace(folder / "stages", settings), "balance")
    return read_policy(workspace.output("balance") / SERVED_POLICY)


def with_scorer(recommender: Recommender, scorer: Scorer) -> Recommender:
    other = copy(recommender)
    other.scorer, other.pagers = scorer, recommender.pagers.as_of(scorer, recommender.snapshot)
    return other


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


def count_hits(lists: list[list[str]], requests: list[dict]) -> int:
    return sum(len(set(a) & set(b["targets"])) for a, b in zip(lists, requests, strict=True))


def hits_kept(lists: list[list[str]], plain: list[list[str]], requests: list[dict]) -> float:
    """Hits of the items that balancing brought in, over those of the items that they replaced."""
    gained, lost = (
        count_hits([set(a) - set(b) for a, b in zip(*pair, strict=True)], requests)
        for pair in ((lists, plain), (plain, lists))
    )
    return gained / lost if lost else np.nan


def compare(recommender: Recommender, folder: Path, asked: dict) -> dict[str, float]:
    requests, past = asked["requests"], pd.read_parquet(folder / "past.parquet")
    rivals, timed = json.loads((folder / "rivals.json").read_text()), questions(asked)
    served, expected = answer(recommender, timed)
    lists, scorer = {TREES: rivals.pop("boosted trees"), DEFAULT: served}, recommender.scorer
    policies = {name: rebalanced(folder, name) for name in VARIANTS}
    for name, policy in ({PLAIN: scorer.policy.at(0)} | policies).items():
        lists[name] = answer(with_scorer(recommender, scorer.under(policy)), timed)[0]
    ours, trees = ndcg(served, requests), ndcg(lists[TREES], requests)
    by_age = pd.DataFrame(recommender.bundle.audit["by_age"])
    hours = (np.array([its["now"] for its in requests]) - past.timestamp.max()) / 3600
    figures = {
        "requests": len(requests),
        "best simple rule": max(ndcg(its, requests).mean() for its in rivals.values()),
        "lead": ours.mean() / trees.mean(),
        "margin": 1.96 * (ours - trees).std() / len(ours) ** 0.5 / trees.mean(),
        "with bare ids": ndcg(answer(recommender, questions(asked, False))[0], requests).mean(),
        "its audit": by_age.ndcg.iloc[by_age.to_hours[:-1].searchsorted(hours)].mean(),
        "hits kept by the offsets": hits_kept(served, lists[PLAIN], requests),
        "observed over expected": count_hits(served, requests) / expected,
        "slots with no event": 1 - pd.Series(np.ravel(served)).isin(past.item_id).mean(),
    }
    for name, its in lists.items():
        figures[f"{name}: NDCG"] = ndcg(its, requests).mean()
        figures[f"{name}: demand gap"] = demand_gap(its, requests, past)
    return figures | {name: float((folder / name).read_text()) for name in COSTS}


def tables(figures: pd.DataFrame) -> list[pd.DataFrame]:
    """The manual's two. figures: a row for each log."""

    def cells(form: str, *columns: "str | pd.Series") -> pd.Series:
        rows = zip(*(figures[its] if isinstance(its, str) else its for its in columns), strict=True)
        return pd.Series([form.format(*row) for row in rows], figures.index)

    def gaps(name: str) -> pd.Series:
        gap, form = figures[f"{name}: demand gap"], "{:.2f}"
        columns, mean = [gap], f"{gmean(gap / figures[f'{TREES}: demand gap']):.2f}"
        if name not in (TREES, PLAIN):
            columns.append(figures[f"{name}: NDCG"] / figures[f"{PLAIN}: NDCG"] - 1)
            form, mean = "{:.2f}, {:+.1%}", f"{mean}, {gmean(1 + columns[1]) - 1:+.1%}"
        return pd.concat([cells(form, *columns), pd.Series({"Over the trees'": mean})])

    accuracy = {
        "**fairsid**": cells("**{:.4f}**", f"{DEFAULT}: NDCG"),
        "Boosted trees": cells("{:.4f}", f"{TREES}: NDCG"),
        "Best simple rule": cells("{:.4f}", "best simple rule"),
        "fairsid over the trees, with its 95% margin": cells("{:.2f} ± {:.2f}", "lead", "margin"),
        "fairsid, sent bare ids": cells("{:.4f}", "with bare ids"),
        "Its own audit, at these requests' ages of the snapshot": cells("{:.4f}", "its audit"),
        "O/E": cells("{:.2f}", "observed over expected"),
        "CPU seconds of a cold `fit`, and of all the rivals": cells("{:.0f}, {:.0f}", *COSTS),
    }
    fairness = {name: gaps(name) for name in (TREES, PLAIN, DEFAULT, *VARIANTS)}
    return [
        pd.DataFrame(accuracy).T.rename_axis("NDCG@10"),
        pd.DataFrame(fairness).T.rename_axis("Demand gap, and the change in NDCG@10"),
    ]


@contextmanager
def timing_children(note: Path) -> Iterator[None]:
    """Note the CPU seconds of the processes that run meanwhile, from their start."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    yield
    note.write_text(f"{sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trees", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--never-sold", type=int, default=0, help="Items to add to the catalogue.")
    parser.add_argument("--work", type=Path, default=Path(".fairsid/benchmarks/arena"))
    parser.add_argument("--only-fit", action="store_true", help="Ask for no lists yet.")
    options, table = parser.parse_args(), {}
    for data in options.folders:
        folder = options.work / f"{data.name}{f'-{options.never_sold}' * bool(options.never_sold)}"
        if not (folder / "rivals.seconds").exists():
            cut(data, folder, options.never_sold)
            with timing_children(folder / "rivals.seconds"):
                rivals = Path(__file__).with_name("rivals.py")
                subprocess.run([options.trees, rivals, folder], check=True)
        if not (folder / "model").exists():
            fresh = ProcessPoolExecutor(1, max_tasks_per_child=1)
            with timing_children(folder / "fit.seconds"), fresh:
                fresh.submit(train, folder).result()
        if options.only_fit:
            continue
        if not (kept := folder / "figures.json").exists():
            asked = json.loads((folder / "requests.json").read_text())
            kept.write_text(json.dumps(compare(Recommender.load(folder / "model"), folder, asked)))
        table[data.name] = json.loads(kept.read_text())
    if table:
        figures = pd.DataFrame(table)
        print(figures.round(4).to_string(), end="\n\n", file=sys.stderr)
        for shown in tables(figures.T):
            text = shown.to_markdown(disable_numparse=True)
            print(re.sub(r"(?<=[ *])0(?=\.)| +(?= )", "", text), end="\n\n")
        print(f"Geometric mean of NDCG over the trees': {gmean(figures.loc['lead']):.3f}")


if __name__ == "__main__":
    main()
