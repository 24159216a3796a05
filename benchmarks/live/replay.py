"""Replay the end of a log through `/events`, and ask once for each returning user's list.

python -m benchmarks.live.replay DATA MODEL [--minutes 60]

MODEL was trained on the log without its end, as the arena leaves one in WORK/NAME/model. The
replay runs far faster than the log did, so once in `--minutes` of the log it waits for the
service to have counted what was posted. The frozen snapshot answers the same requests.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import pandas as pd

from benchmarks.live.service import serving
from fairsid import Recommender
from fairsid.audit.bootstrap import interval

GAINS = 1 / np.log2(np.arange(10) + 2)


def ndcg(items: list[str], targets: set[str]) -> float:
    return GAINS[: len(items)] @ [item in targets for item in items] / GAINS[: len(targets)].sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--minutes", type=float, default=60)
    options = parser.parse_args()
    frozen = Recommender.load(options.model)
    log = pd.read_csv(options.data / "events.csv.gz", dtype={"user_id": str, "item_id": str})
    log = log.drop_duplicates(["user_id", "item_id", "timestamp"])
    later = log[1000 * log.timestamp > frozen.snapshot.newest_time]
    sent, waiting, rows, waited = {}, [], {}, 0
    with (
        TemporaryDirectory() as scratch,
        serving(options.model, f"{scratch}/events", scratch) as (url, _),
        httpx.Client(base_url=url, trust_env=False, timeout=60) as http,
    ):
        for now, moment in later.groupby("timestamp"):
            baskets: dict[str, list[str]] = {}
            for user, item in zip(moment.user_id, moment.item_id, strict=True):
                baskets.setdefault(user, []).append(item)
            for user, items in baskets.items():
                earlier = [*sent.get(user, ())]
                seen = {*frozen.history(user), *(event["item_id"] for event in earlier)}
                targets = set(items) - (seen if frozen.scorer.policy.exclude_seen else set())
                if user in rows or not (seen and targets):
                    continue
                while waiting:
                    http.post("/events", json={"events": waiting[:1000]}).raise_for_status()
                    del waiting[:1000]
                request = {"user_id": user, "now": int(now)}
                answer = http.post("/recommend", json=request).raise_for_status().json()
                live = ndcg([item["item_id"] for item in answer["items"]], targets)
                rows[user] = request | {"history": earlier}, targets, live
                if now > waited + 60 * options.minutes:
                    while http.get("/info").json()["uncounted_events"]:
                        time.sleep(0.1)
                    waited = now
            for user, items in baskets.items():
                events = [{"item_id": item, "timestamp": int(now)} for item in items]
                sent.setdefault(user, []).extend(events)
                waiting += [event | {"user_id": user} for event in events]

    requests, targets, live = zip(*rows.values(), strict=True)
    print(f"{len(later):,} events, {len(later) / len(log):.1%} of the log. {len(rows):,} requests.")
    print(f"Live: NDCG@10 {np.mean(live):.4f}")
    for name, changes in {"Frozen": {"history": None}, "Frozen, sent the history": {}}.items():
        answers = frozen.recommend_many([request | changes for request in requests])
        lists = ([item.item_id for item in answer.items] for answer in answers)
        gains = np.array(list(map(ndcg, lists, targets)))
        low, high = interval(np.array(live), np.arange(len(live)), gains)
        ratio = np.mean(live) / gains.mean()
        print(
            f"{name}: {gains.mean():.4f}. Live is {ratio:.2f} times that ({low:.2f} to {high:.2f})"
        )


if __name__ == "__main__":
    main()
