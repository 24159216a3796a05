"""What has come in since the last run: an export's new rows, posted events and served lists."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

from fairsid import InputError
from fairsid.data.posted import Posted
from fairsid.flow.create import create_workspace
from fairsid.flow.run import kept_export, take_in
from fairsid.flow.trials import combinations
from fairsid.operations.forget import forget
from fairsid.store.snapshot import Snapshot
from fairsid.workspace.live.service import event_store
from fairsid.workspace.sources import staged_sources, tracked_copies
from fairsid.workspace.workspace import Workspace


@pytest.fixture(scope="module")
def log(shop):
    log = shop["events"].to_pandas()
    return log.assign(timestamp=log.timestamp.astype("datetime64[s]").astype(int))


@pytest.fixture
def made(tmp_path, log, items_with_vectors):
    def made(rows=None):
        items_with_vectors.to_pandas().to_parquet(tmp_path / "items.parquet")
        files = {"data.items": str(tmp_path / "items.parquet")}
        if rows:
            log[:rows].to_csv(tmp_path / "day-1.csv", index=False)
            files["data.events"] = str(tmp_path / "day-*")
        create_workspace(tmp_path / "shop", files)
        return Workspace.open(tmp_path / "shop")

    return made


def post(workspace, rows):
    events = rows[["user_id", "item_id", "timestamp"]].itertuples(index=False)
    event_store(workspace).append([Posted(0, u, i, 1000 * t, "", None, None) for u, i, t in events])


def test_new_rows_alone_give_what_reading_the_whole_gives(made, log, tmp_path, flow):
    take_in(workspace := made(-600))
    log[-600:-400].to_csv(tmp_path / "day-1.csv", index=False, header=False, mode="a")
    log[-400:-200].to_json(tmp_path / "day-2.jsonl", orient="records", lines=True)
    with staged_sources(workspace) as staged:
        whole = staged.read()
    parts = kept_export(workspace).with_new_rows()
    assert (parts.events, parts.items) == (whole.events, whole.items)

    post(workspace, log[-300:])
    flow(workspace.root, "refresh")
    assert len(tracked_copies(workspace).read().events) == len(log) - 600  # Nothing was copied.
    snapshot = Snapshot.load(workspace.store.snapshot())
    counts = dict(zip(snapshot.item_ids.to_pylist(), snapshot.activity.counts, strict=True))
    assert {item: n for item, n in counts.items() if n} == log.item_id.value_counts().to_dict()
    assert not list(event_store(workspace).read(snapshot.posted_until))

    text = (tmp_path / "day-1.csv").read_text()
    (tmp_path / "day-1.csv").write_text(text.replace("U0007", "U0008") + "U0001,P0001,1767000000\n")
    assert kept_export(workspace).with_new_rows() is None


def test_a_shop_with_no_export_has_its_posted_events_as_a_log_until_they_are_erased(
    made, log, dataset
):
    with pytest.raises(InputError, match="no event has been posted"):
        take_in(workspace := made())
    post(workspace, log)
    assert take_in(workspace).hashes["events"] == dataset.facts.hashes["events"]
    forget(workspace, ["U0007"])
    post(workspace, log[log.user_id == "U0007"])
    left = (log.user_id != "U0007").sum()
    assert len(tracked_copies(workspace).read().events) == left
    assert sum(map(len, event_store(workspace).read())) == left


def test_the_exposure_log_gives_impressions_once_it_has_enough(made, log):
    workspace = made(len(log))
    (folder := workspace.root / "registry" / "exposure").mkdir(parents=True)

    def serve(events):
        lines = [
            {"request_id": str(n), "user_id": user, "item_id": shown, "position": position}
            | {"timestamp": datetime.fromtimestamp(time - 5, UTC).isoformat("T", "milliseconds")}
            for n, user, item, time in events[["user_id", "item_id", "timestamp"]].itertuples()
            for position, shown in enumerate([item, "P0001" if item != "P0001" else "P0002"], 1)
        ]
        (folder / f"{datetime.now(UTC):%F}-x.jsonl").write_text("\n".join(map(json.dumps, lines)))
        return take_in(workspace).outcomes

    assert serve(log[-300:]) == []
    assert serve(log) == ["click"]
    shown = tracked_copies(workspace).read().impressions.to_pandas()
    assert shown.groupby("position").click.mean().tolist() == pytest.approx([1, 0], abs=0.03)
    assert np.isclose(len(shown), 2 * len(log), rtol=0.01)


def test_try_takes_every_combination_and_refuses_what_cannot_be_compared():
    assert combinations(["seed=1,2,1", "rebalance.levels=[1,2],null"]) == [
        {"seed": seed, "rebalance.levels": levels} for seed in (1, 2) for levels in ([1, 2], None)
    ]
    for words, reason in {
        "split.share=0.1,0.2": "validation requests",
        "gate.margin=0,1": "no effect",
        "seed=": "KEY=A,B",
        f"seed={','.join(map(str, range(99)))}": "over 64",
    }.items():
        with pytest.raises(InputError, match=reason):
            combinations([words])
