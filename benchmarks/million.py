"""A million generated items: a request beside one on Beauty, and our searches beside FAISS.

python benchmarks/million.py BEAUTY_MODEL LARGE_MODEL

The first is what the arena leaves in WORK/beauty/model, and the second what scaling.py leaves in
WORK/10000000/model. FAISS' indexes are kept beside it.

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
from tables import show
from timing import seconds

from fairsid import Recommender
from fairsid.data.histories import Queries
from fairsid.model.rounded import Rounded
from fairsid.ragged import Ragged
from fairsid.ranking import sources
from fairsid.ranking.features.pairs import Pairs
from fairsid.ranking.keyed import pairs_of
from fairsid.ranking.scorer import Scorer
from fairsid.ranking.sources.learnt import beam, generated

USERS, BATCH, DEPTH = 512, 128, 100
WIDTHS, BEAMS, RECALLS = (5, 10, 24, 48, 96, 192, 384), (24, 96, 384), (0.5, 0.75, 0.95)
# FAISS' name for each index, and the parameter that trades its speed for recall.
INDEXES = {
    "HNSW": ("HNSW16", "efSearch", (25, 50, 100, 200, 400, 800)),
    "IVF": ("IVF4096,Flat", "nprobe", (1, 2, 4, 8, 16, 32, 64)),
}
Search = Callable[[slice], np.ndarray]  # From users to [users, DEPTH] trained items, or -1.


def requests(recommender: Recommender) -> dict[str, float]:
    snapshot = recommender.snapshot
    users = cycle(snapshot.user_ids[:USERS].to_pylist())
    queries = snapshot.queries(snapshot.newest_time)[:USERS]
    return {
        "Items": f"{len(snapshot.item_ids):,}",
        "A lone request, in ms": 1000 * seconds(lambda: recommender.recommend(next(users)), 500),
        "Users a second, in batches": USERS / seconds(lambda: recommender.lists(queries, 10), 3),
    }


def under_the_beam(search: sources.Search, count: int) -> np.ndarray:
    """The best of the items under the likeliest Semantic IDs."""
    pairs = Pairs(search.profiles, beam(search, search.policy.beam_width).keys)
    scores = pairs.dots(search.state.generator.unit_rows, search.profiles.dense)
    return search.best(pairs.keys, scores, count)


def by_source(source: Callable, scorer: Scorer, asked: Queries, width: int) -> Search:
    """With no item barred."""
    policy = scorer.policy.model_copy(update={"beam_width": width, "exact_up_to": 0})
    members = scorer.state.generator.member

    @cache  # A search keeps its users' states, so the backbone runs only in the warm-up.
    def prepared(start: int, stop: int) -> sources.Search:
        nothing = Ragged.from_lists([[]] * (stop - start))
        search = sources.Search(scorer.profiles(asked[start:stop]), nothing, None, policy)
        search.barred = search.excluded
        return search

    def search(users: slice) -> np.ndarray:
        keys = source(prepared(users.start, users.stop), DEPTH)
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

    sweeps = {
        "Cells, as served": ((n, by_source(generated, scorer, asked, n)) for n in WIDTHS),
        "Beam": ((n, by_source(under_the_beam, scorer, asked, n)) for n in BEAMS),
    }
    start, cells = time.process_time(), Rounded(generator.unit_rows, generator.trained).cells
    summary = {"Cells, as served": {"CPU seconds to build": time.process_time() - start}}
    summary["Cells, as served"]["MB beyond the item table"] = sum(its.nbytes for its in cells) / 1e6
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
    parser.add_argument("large_model", type=Path)
    options = parser.parse_args()
    large = Recommender.load(options.large_model, device="cpu")
    small = Recommender.load(options.beauty_model, device="cpu")
    table = pd.DataFrame({"Beauty": requests(small), "Generated": requests(large)})
    print(f"{torch.get_num_threads()} threads\n")
    show(table.assign(Ratio=table["Generated"][1:] / table["Beauty"][1:]))
    searches(large, options.large_model.parent)


if __name__ == "__main__":
    main()
