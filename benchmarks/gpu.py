"""Train, audit and answer requests on a GPU, for the default model and a paper's recipe.

python benchmarks/gpu.py [--recipes default crab] [--users 3000] [--device cpu]

The data is the generated sample shop, with vectors made from its titles' words, so that nothing
is downloaded. It needs only what `fairsid.fit` imports. It fails if the saved model, loaded on the
CPU, makes other lists.
"""

import argparse
import sys
import time
from itertools import cycle
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from timing import seconds

import fairsid
from fairsid.data.sample import generate_shop
from fairsid.ranking.words import title_words

DIMENSIONS, AGREEMENT = 64, 0.99
PAGES = [
    {},
    {"where": {"department": "Coffee"}},
    {"max_per": {"brand": 2}, "variety": 0.5, "explain": True},
    {"boost": [{"where": {"brand": "Eskel"}, "factor": 2}], "offset": 60},
    {"basket": ["P0001", "P0002"]},
    {"allow": [f"P{number:04}" for number in range(100)]},
]


def with_vectors(items: pa.Table) -> pa.Table:
    words = title_words(items["title"])
    meanings = np.random.default_rng(0).normal(size=(words.max() + 1, DIMENSIONS)).astype("f")
    vectors = (meanings[words] * (words > 0)[..., None]).sum(1)
    return items.append_column(
        "vector", pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSIONS)
    )


def pages(recommender: fairsid.Recommender, users: list[str]) -> list[set[str]]:
    """Every kind of list, as sets of items."""
    requests = [{"user_id": user, **page} for page in PAGES for user in users]
    answers = [*recommender.recommend_many(requests), recommender.similar("P0001")]
    answers.append(recommender.rerank(["P0003", "P0004"], users[0]))
    lists = [{item.item_id for item in answer.items} for answer in answers]
    return [*lists, set(recommender.audience("P0001", 10)["user_id"].to_pylist())]


def measure(shop: dict[str, pa.Table], recipe: str, device: str) -> dict[str, float]:
    start, settings = time.perf_counter(), {"recipe": recipe, "device": device}
    ours = fairsid.fit(shop["events"], with_vectors(shop["items"]), shop["impressions"], settings)
    fitting, users = time.perf_counter() - start, ours.snapshot.user_ids.to_pylist()
    with TemporaryDirectory() as folder:
        ours.save(folder)
        on_cpu = fairsid.Recommender.load(folder, device="cpu")
        pairs = list(zip(pages(ours, users[:50]), pages(on_cpu, users[:50]), strict=True))
    each, sixteen = cycle(users), [{"user_id": user} for user in users[:16]]
    return {
        "Seconds to train and audit": fitting,
        "Audited NDCG@10": ours.bundle.audit["model"]["ndcg"],
        "Share of the CPU's items in its lists": np.mean([len(a & b) / len(b) for a, b in pairs]),
        "A lone request, in ms": 1000 * seconds(lambda: ours.recommend(next(each)), 100),
        "A batch of 16, in ms": 1000 * seconds(lambda: ours.recommend_many(sixteen), 50),
        "Users a second": len(users) / seconds(ours.recommend_all, 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipes", nargs="+", default=["default", "crab"])
    parser.add_argument("--users", type=int, default=3000)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU.")
    shop = generate_shop(options.users)
    table = pd.DataFrame({name: measure(shop, name, options.device) for name in options.recipes})
    print(torch.cuda.get_device_name() if options.device == "cuda" else "CPU", torch.__version__)
    print(table.round(3).to_string())
    if table.loc["Share of the CPU's items in its lists"].min() < AGREEMENT:
        sys.exit("The same model makes other lists on the CPU.")


if __name__ == "__main__":
    main()
