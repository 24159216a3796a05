import json
from datetime import UTC, datetime

import numpy as np

from fairsid import Recommender
from fairsid.flow.create import create_workspace


def test_a_run_learns_clicks_from_the_exposure_log_and_follows_a_model_that_had_none(
    shop, items_with_vectors, quick, flow, tmp_path
):
    log, folder = shop["events"].to_pandas(), tmp_path / "shop"
    log.to_csv(tmp_path / "events.csv", index=False)
    (items := items_with_vectors.to_pandas()).to_parquet(tmp_path / "items.parquet")
    files = {"data.events": tmp_path / "events.csv", "data.items": tmp_path / "items.parquet"}
    create_workspace(folder, quick | {name: str(path) for name, path in files.items()})
    assert flow(folder, "training").promoted

    random, lines = np.random.default_rng(0), []
    for n, user, item, time in log[["user_id", "item_id", "timestamp"]].itertuples():
        before = datetime.fromtimestamp(time.timestamp() - 5, UTC).isoformat("T", "milliseconds")
        request = {"request_id": str(n), "user_id": user, "timestamp": before}
        shown = random.permutation([item, *random.choice(items.item_id.to_numpy(), 3)])
        lines += [request | {"item_id": its, "position": p} for p, its in enumerate(shown, 1)]
    (exposure := folder / "registry" / "exposure").mkdir()
    (exposure / f"{datetime.now(UTC):%F}-1.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert flow(folder, "training").version == 2

    served = Recommender.load(folder, 2)
    assert served.recommend("U0007").items[0].probabilities.keys() == {"click"}
    assert served.bundle.audit["calibration"][0]["loss_over_constant"][1] < 0
