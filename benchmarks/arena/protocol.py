"""The arena's protocol: a log without its last events, and the requests that follow."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from windows import cut_at, requests_after

SHARE, MOST_REQUESTS = 0.05, 4000


def cut(data: Path, folder: Path, never_sold: int) -> None:
    log = pd.read_csv(data / "events.csv.gz", dtype={"user_id": str, "item_id": str})
    log = log.drop_duplicates(["user_id", "item_id", "timestamp"]).sort_values(
        "timestamp", kind="stable"
    )
    items = (
        pd.read_csv(data / "items.csv.gz", dtype={"item_id": str})
        .drop_duplicates("item_id")
        .dropna(axis=1, how="all")
    )
    items = (
        pd.DataFrame({"item_id": pd.concat([log.item_id, items.item_id]).unique()})
        .merge(items, how="left")
        .sample(frac=1, random_state=0)
    )
    if never_sold:  # Copies of other rows, under ids that no event names.
        extra = items.sample(never_sold, replace=True, random_state=0)
        items = pd.concat([items, extra.assign(item_id=[f"unsold-{n}" for n in range(never_sold)])])
    moment = cut_at(log, SHARE)
    past = log[log.timestamp <= moment]
    exclude_seen = bool(past.duplicated(["user_id", "item_id"]).mean() < 0.02)
    folder.mkdir(parents=True, exist_ok=True)
    past.to_parquet(folder / "past.parquet", index=False)
    items.to_parquet(folder / "items.parquet", index=False)
    asked = {
        "share": SHARE,
        "exclude_seen": exclude_seen,
        "requests": requests_after(log, moment, exclude_seen, MOST_REQUESTS),
    }
    (folder / "requests.json").write_text(json.dumps(asked))


def ndcg(lists: list[list[str]], requests: list[dict]) -> np.ndarray:
    gains = 1 / np.log2(np.arange(10) + 2)
    pairs = zip(lists, (set(request["targets"]) for request in requests), strict=True)
    return np.array(
        [
            sum(g for g, item in zip(gains, items, strict=False) if item in wanted)
            / gains[: len(wanted)].sum()
            for items, wanted in pairs
        ]
    )


def demand_gap(lists: list[list[str]], requests: list[dict], past: pd.DataFrame) -> float:
    """The share of slots that must move for five bands of demand to be shown as they are chosen."""
    demand = past.item_id.tail(len(past) // 10).value_counts()
    band = (5 * (demand.cumsum() - demand / 2) // demand.sum()).astype(int)

    def shares(rows: list[list[str]]) -> np.ndarray:
        bands = band.reindex([item for row in rows for item in row]).fillna(5).astype(int)
        return np.bincount(bands, [1 / len(row) for row in rows for _ in row], 6) / len(rows)

    return float(
        np.abs(shares(lists) - shares([request["targets"] for request in requests])).sum() / 2
    )
