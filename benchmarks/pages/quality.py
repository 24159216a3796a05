"""Carts, audiences and new-to-you lists beside their simple rivals, on a held-out month.

python benchmarks/pages/quality.py FOLDER FIRST_DAY [--days 30] [--model SAVED] [--carts-only]

The model learns from the events before FIRST_DAY, and is not refreshed. It is kept in SAVED, if
that is given. The rivals are written out here, with pandas and SciPy alone.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import fairsid
from fairsid import Recommender

DAY, K, CART, DRAWS = 86_400, 10, 3, 3
TOLD, RECENT_DAYS = 500, (30, 60, 90, 180, 365)


def ndcg(listed: list[str], wanted: set[str]) -> float:
    gains = 1 / np.log2(np.arange(K) + 2)
    hits = sum(gain for gain, item in zip(gains, listed, strict=False) if item in wanted)
    return hits / gains[: len(wanted)].sum()


def lists(recommender: Recommender, requests: list[dict]) -> list[list[str]]:
    return [[item.item_id for item in its.items] for its in recommender.recommend_many(requests)]


def report(name: str, ours: list[float], theirs: list[float], units: list) -> None:
    """With a 95% interval for the ratio, from a bootstrap over `units`."""
    sums = pd.DataFrame({"ours": ours, "theirs": theirs}).groupby(np.array(units)).sum().to_numpy()
    drawn = sums[np.random.default_rng(0).integers(len(sums), size=(1000, len(sums)))].sum(1)
    low, high = np.quantile(drawn[:, 0] / drawn[:, 1], [0.025, 0.975])
    means = f"{np.mean(ours):.4f} against {np.mean(theirs):.4f}"
    ratio = f"{sum(ours) / sum(theirs):.3f} x ({low:.3f} to {high:.3f})"
    print(f"{name}: {means}, {ratio}, {len(ours)} cases", flush=True)


def carts(recommender: Recommender, past: pd.DataFrame, month: pd.DataFrame) -> None:
    """Each basket of more than three items gives three at random, several times over."""
    items, column = pd.Index(past.item_id.unique()), past.item_id.factorize()[0]
    row = past.groupby(["user_id", "timestamp"]).ngroup()
    held = sparse.csr_array((np.ones(len(past), "f"), (row, column))).sign()
    units = held @ sparse.diags_array(held.sum(axis=0) ** -0.5)
    cosines, random, cases = (units.T @ units).tocsr(), np.random.default_rng(0), []
    for (user, _), basket in month.groupby(["user_id", "timestamp"]).item_id.unique().items():
        for _ in range(DRAWS * (len(basket) > CART)):
            shuffled = random.permutation(basket).tolist()
            cases.append((user, shuffled[:CART], set(shuffled[CART:])))
    theirs = []
    for _, cart, rest in cases:
        known = [place for place in items.get_indexer(cart) if place >= 0]
        scores = cosines[np.array(known, int)].sum(axis=0) + 1e-9 * np.bincount(column)
        scores[known] = -1
        theirs.append(ndcg(items[np.argsort(-scores)[:K]], rest))
    for name, named in {"Anonymous carts": False, "Carts with their user": True}.items():
        requests = [{"basket": cart, "user_id": user if named else None} for user, cart, _ in cases]
        found = lists(recommender, requests)
        ours = [ndcg(its, rest) for its, (_, _, rest) in zip(found, cases, strict=True)]
        report(f"{name}, NDCG@10", ours, theirs, [user for user, _, _ in cases])


def audiences(recommender: Recommender, past: pd.DataFrame, month: pd.DataFrame, now: int) -> None:
    """For each item that is first sold in the month. The rival gets its best span of days."""
    buyers = month[~month.item_id.isin(past.item_id)].groupby("item_id").user_id.agg(set)
    buyers = buyers.drop(recommender.catalogue.unknown(buyers.index.tolist()))
    told = (recommender.audience(item, TOLD, now=now)["user_id"] for item in buyers.index)
    ours = [len(its & set(users.to_pylist())) for its, users in zip(buyers, told, strict=True)]
    rivals = {}
    for days in RECENT_DAYS:
        visits = past[past.timestamp >= now - days * DAY].groupby("user_id").timestamp.nunique()
        frequent = set(visits.nlargest(TOLD).index)
        rivals[days] = [len(its & frequent) for its in buyers]
    days = max(rivals, key=lambda days: sum(rivals[days]))
    name = f"A new item's buyers among {TOLD} users (rival: visits in {days} days)"
    report(name, ours, rivals[days], buyers.index)


def new_to_you(recommender: Recommender, past: pd.DataFrame, month: pd.DataFrame) -> None:
    """For each returning user's first basket of the month. The targets are its unbought items."""
    bought = past.groupby("user_id").item_id.agg(set)
    first = month[month.timestamp == month.groupby("user_id").timestamp.transform("min")]
    baskets = first[first.user_id.isin(bought.index)].groupby(["user_id", "timestamp"]).item_id
    cases = [(*key, set(its) - bought[key[0]]) for key, its in baskets if set(its) - bought[key[0]]]
    requests = [{"user_id": user, "now": int(now), "exclude_seen": True} for user, now, _ in cases]
    ours = [
        ndcg(its, case[2]) for its, case in zip(lists(recommender, requests), cases, strict=True)
    ]
    for name, log in {
        "all time": past,
        "30 days": past[past.timestamp > past.timestamp.max() - 30 * DAY],
    }.items():
        best = log.item_id.value_counts().index
        theirs = [ndcg(best[~best.isin(bought[user])][:K], wanted) for user, _, wanted in cases]
        report(
            f"New to you, NDCG@10 (rival: best sellers of {name})",
            ours,
            theirs,
            [c[0] for c in cases],
        )


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("folder", type=Path)
    options.add_argument("first_day", type=pd.Timestamp)
    options.add_argument("--days", type=int, default=30)
    options.add_argument("--model", type=Path)
    options.add_argument("--carts-only", action="store_true")
    chosen = options.parse_args()
    log = pd.read_csv(chosen.folder / "events.csv.gz", dtype={"user_id": str, "item_id": str})
    now = int(chosen.first_day.timestamp())
    past, month = (
        log[log.timestamp < now],
        log[log.timestamp.between(now, now + chosen.days * DAY - 1)],
    )
    if chosen.model and chosen.model.exists():
        recommender = Recommender.load(chosen.model)
    else:
        users = chosen.folder / "users.csv.gz"
        recommender = fairsid.fit(
            past, chosen.folder / "items.csv.gz", users=users if users.exists() else None
        )
        if chosen.model:
            recommender.save(chosen.model)
    carts(recommender, past, month)
    if not chosen.carts_only:
        audiences(recommender, past, month, now)
        new_to_you(recommender, past, month)


if __name__ == "__main__":
    main()
