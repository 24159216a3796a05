"""A million generated items: a request beside one on Beauty, and the beam beside FAISS.

python benchmarks/million.py BEAUTY_MODEL [--work FOLDER] [--items 1000000]

BEAUTY_MODEL is a saved model, as the arena leaves one in WORK/beauty/model. The large model trains
for one epoch, and is kept under --work with FAISS' indexes.

Each search is handed the users' states, and returns the 100 items of the model's own table with the
highest dot products that it can find. The users are those whose last event the model has not seen.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import cycle
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
import torch
from large_logs import write_log
from tables import show
from timing import seconds

import fairsid
from fairsid import Recommender
from fairsid.data.histories import Queries
from fairsid.ragged import Ragged
from fairsid.ranking import sources
from fairsid.ranking.keyed import pairs_of
from fairsid.ranking.scorer import Scorer

USERS, BATCH, DEPTH, EVENTS_PER_ITEM = 512, 128, 100, 2.5
BRIEF = {"train.max_epochs": 1, "finetune.max_epochs": 0, "retrain.last_pass_epochs": 0}
BRIEF |= {"split.max_users": 400, "rank.requests": 3000, "rank.max_steps": 500}
BEAMS, RECALLS = (100, 200, 400, 800, 1600), (0.6, 0.75, 0.95)
# FAISS' name for each index, and the parameter that trades its speed for recall.
INDEXES = {
    "HNSW": ("HNSW16", "efSearch", (25, 50, 100, 200, 400, 800)),
    "IVF": ("IVF4096,Flat", "nprobe", (1, 2, 4, 8, 16, 32, 64)),
}
Search = Callable[[slice], np.ndarray]  # From users to [users, DEPTH] trained items, or -1.


def large_model(work: Path, items: int) -> Recommender:
    if not (work / "model").exists():
        write_log(work, int(EVENTS_PER_ITEM * items), items)
        model = fairsid.fit(work / "events.parquet", work / "items.parquet", settings=BRIEF)
        model.save(work / "model")
    return Recommender.load(work / "model", device="cpu")


def requests(recommender: Recommender) -> dict[str, float]:
    snapshot = recommender.snapshot
    users = cycle(snapshot.user_ids[:USERS].to_pylist())
    queries = snapshot.queries(snapshot.newest_time)[:USERS]
    return {
        "Items": f"{len(snapshot.item_ids):,}",
        "A lone request, in ms": 1000 * seconds(lambda: recommender.recommend(next(users)), 500),
        "Users a second, in batches": USERS / seconds(lambda: recommender.lists(queries, 10), 3),
    }


def by_beam(scorer: Scorer, asked: Queries, width: int) -> Search:
    """The source `generated`, with no item barred."""
    policy = scorer.policy.model_copy(update={"beam_width": width, "exact_up_to": 0})
    members = scorer.state.generator.member

    @cache  # A search keeps its users' states, so the backbone runs only in the warm-up.
    def prepared(start: int, stop: int) -> sources.Search:
        nothing = Ragged.from_lists([[]] * (stop - start))
        search = sources.Search(scorer.profiles(asked[start:stop]), nothing, None, policy)
        search.barred = search.excluded
        return search

    def search(users: slice) -> np.ndarray:
        keys = sources.SOURCES["generated"](prepared(users.start, users.stop), DEPTH)
        rows, items = pairs_of(keys)
        found = np.full((users.stop - users.start, DEPTH), -1)
        found[rows, np.arange(len(rows)) - rows.searchsorted(rows)] = members[items]
        return found

    return search


def built(name: str, table: np.ndarray, work: Path) -> tuple[faiss.Index, dict[str, float]]:
    path, notes = work / f"{name}.faiss", work / f"{name}.json"
    if not notes.exists():
        start = time.process_time()
        index = faiss.index_factory(table.shape[1], INDEXES[name][0], faiss.METRIC_INNER_PRODUCT)
        index.train(table[:: max(1, len(table) // 200_000)])
        index.add(table)
        notes.write_text(json.dumps({"CPU seconds to build": time.process_time() - start}))
        faiss.write_index(index, str(path))
    beyond = {"MB beyond the item table": (path.stat().st_size - table.nbytes) / 1e6}
    return faiss.read_index(str(path)), json.loads(notes.read_text()) | beyond


def by_faiss(name: str, index: faiss.Index, queries: np.ndarray) -> Iterator[tuple[int, Search]]:
    _, parameter, values = INDEXES[name]
    for value in values:
        faiss.ParameterSpace().set_index_parameter(index, parameter, value)
        yield value, lambda users: index.search(queries[users], DEPTH)[1]


def in_batches(search: Search) -> np.ndarray:
    return np.concatenate([search(slice(at, at + BATCH)) for at in range(0, USERS, BATCH)])


def measure(search: Search, exact: Ragged, chosen: np.ndarray) -> dict[str, float]:
    found, alone = in_batches(search), [slice(at, at + 1) for at in range(BATCH)]
    return {
        "Recall": exact.holds(found).mean(),
        "Holds the next item": ((found == chosen[:, None]).any(1) & (chosen >= 0)).mean(),
        "Candidates a second": (found >= 0).sum() / seconds(partial(in_batches, search), 1),
        "A lone search, in ms": 1000 * seconds(lambda: list(map(search, alone)), 1) / BATCH,
    }


def at_recalls(sweep: pd.DataFrame) -> dict[str, float]:
    """Candidates a second, between the settings on either side. NaN where none has the recall."""
    rates = np.interp(RECALLS, sweep["Recall"], np.log(sweep["Candidates a second"]), None, np.nan)
    return {
        f"Candidates a second at a recall of {at:.0%}": np.exp(rate)
        for at, rate in zip(RECALLS, rates, strict=True)
    }


@torch.inference_mode()
def searches(recommender: Recommender, work: Path) -> None:
    scorer, snapshot = recommender.scorer, recommender.snapshot
    generator, everyone = scorer.state.generator, snapshot.queries(snapshot.newest_time)
    everyone = everyone[everyone.histories.lengths > 1]
    newest = everyone[everyone.histories.times[everyone.histories.ends - 1].argsort()[-USERS:]]
    histories, lasts = newest.histories, newest.histories.ends - 1
    asked = replace(newest, histories=replace(histories, ends=lasts))
    chosen = generator.member[histories.values[lasts]]
    queries = torch.as_tensor(in_batches(lambda users: scorer.profiles(asked[users]).dense))
    table = torch.as_tensor(generator.unit_rows[generator.trained])
    best = in_batches(lambda users: (queries[users] @ table.T).topk(DEPTH).indices.numpy())
    exact, holds = Ragged.from_lists(best.tolist()), (best == chosen[:, None]).any(1).mean()
    print(f"Of {len(table):,} trained items, the exact top 100 hold {holds:.1%} of the next ones\n")

    sweeps = {"Beam": ((width, by_beam(scorer, asked, width)) for width in BEAMS)}
    summary = {}
    trie = (its for level in generator.levels for its in level)
    summary["Beam"] = {"MB beyond the item table": sum(its.nbytes for its in trie) / 1e6}
    for name in INDEXES:
        index, summary[name] = built(name, table.numpy(), work)
        sweeps[name] = by_faiss(name, index, queries.numpy())
    for name, settings in sweeps.items():
        sweep = pd.DataFrame({value: measure(its, exact, chosen) for value, its in settings}).T
        show(sweep, name)
        summary[name] = at_recalls(sweep) | summary[name]
    show(pd.DataFrame(summary))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("beauty_model", type=Path)
    parser.add_argument("--items", type=int, default=10**6)
    parser.add_argument("--work", type=Path, default=Path(".fairsid/benchmarks/million"))
    options = parser.parse_args()
    large = large_model(options.work, options.items)
    small = Recommender.load(options.beauty_model, device="cpu")
    table = pd.DataFrame({"Beauty": requests(small), "Generated": requests(large)})
    print(f"{torch.get_num_threads()} threads\n")
    show(table.assign(Ratio=table["Generated"][1:] / table["Beauty"][1:]))
    searches(large, options.work)


if __name__ == "__main__":
    main()
