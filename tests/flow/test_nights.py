"""Successive nights in one process: the flows, with no Prefect or DVC around their steps."""

import shutil
from hashlib import sha256

import pandas as pd
import pyarrow as pa
import pytest
import torch

from fairsid import InputError, Recommender
from fairsid.audit.report import render_report
from fairsid.audit.results import Audit, Verdict
from fairsid.errors import FairsidError
from fairsid.flow.create import create_workspace
from fairsid.flow.run import running, take_in
from fairsid.hardware import CPU
from fairsid.id_index import rows_in
from fairsid.operations import items
from fairsid.operations.forget import forget
from fairsid.registry.registry import open_registry
from fairsid.release import promotion
from fairsid.release.baseline import register_baseline
from fairsid.release.snapshots import publish
from fairsid.stages import run_stage
from fairsid.store.amendments import Amendments
from fairsid.store.bundle import Bundle
from fairsid.store.snapshot import Snapshot
from fairsid.workspace.params import overriding
from fairsid.workspace.parent import pin_parent, pinned_parent, read_pin
from fairsid.workspace.workspace import Workspace

USER = "U0007"


@pytest.fixture(scope="module")
def night(flow):
    return lambda folder, overrides=None: flow(folder, "training", overrides)


@pytest.fixture(scope="module")
def refresh(flow):
    return lambda folder, overrides=None, **options: flow(folder, "refresh", overrides, **options)


def begin(folder, overrides=None, cold=False):
    with overriding(folder, overrides or {}), running(folder) as workspace:
        pin_parent(workspace, take_in(workspace), cold)


def roll_back(folder):
    workspace = Workspace.open(folder)
    with open_registry(workspace.store, workspace.settings.registry) as registry:
        registry.roll_back()


def ids(folder, **request):
    return [item.item_id for item in Recommender.load(folder).recommend(USER, **request).items]


def two_nights(night, folder, log, catalogue, settings):
    (exports := folder / "exports").mkdir()
    early = log.index < 0.8 * len(log)
    late_items = log.item_id.str.endswith("7")
    log[early & ~late_items].to_csv(exports / "events-1.csv", index=False)
    files = {"data.events": str(exports / "events-*")}
    if catalogue is not None:
        catalogue[~catalogue.item_id.str.endswith("7")].to_parquet(exports / "items.parquet")
        files["data.items"] = str(exports / "items.parquet")
    create_workspace(folder, settings | files | {"gate.margin": 0.5})
    assert night(folder).promoted
    log[~early].iloc[:, ::-1].to_csv(exports / "events-2.tsv", sep="\t", index=False)
    if catalogue is not None:
        catalogue.to_parquet(exports / "items.parquet")
    assert night(folder).promoted
    return folder


@pytest.fixture(scope="module")
def grown(night, tmp_path_factory, shop, items_with_vectors, quick):
    inputs = shop["events"].to_pandas(), items_with_vectors.to_pandas()
    return two_nights(
        night, tmp_path_factory.mktemp("a [shop]"), *inputs, quick | {"retrain.last_pass_epochs": 2}
    )


@pytest.fixture
def folder(grown, tmp_path):
    return shutil.copytree(grown, tmp_path / "copy", symlinks=True)


@pytest.mark.parametrize("vectors", ["given", "co-occurrence"])
def test_a_warm_run_keeps_every_id_and_appends_the_new_items(
    night, grown, shop, quick, tmp_path, vectors
):
    if vectors != "given":
        grown = two_nights(night, tmp_path, shop["events"].to_pandas(), None, quick)
    old, new = (Recommender.load(grown, version).bundle for version in (1, 2))
    rows = rows_in(old.item_ids, new.item_ids)
    assert (rows >= 0).all()
    described = old.model.items.vectors.any(1)
    assert described.float().mean() > (0.99 if vectors == "given" else 0.65)
    assert torch.equal(new.model.items.codes[rows][described], old.model.items.codes[described])
    assert torch.equal(new.tokenizer.codebooks, old.tokenizer.codebooks)
    assert new.facts.vector_space == old.facts.vector_space
    lineage = new.facts.lineage
    assert (lineage.parent, lineage.warm_runs, lineage.appended > 20) == (1, 1, True)
    assert "went on from version 1" in render_report(Audit(**new.audit), new.facts, "it")
    drifted = lineage.model_copy(update={"appended": lineage.items // 2})
    page = render_report(Audit(**new.audit), new.facts.model_copy(update={"lineage": drifted}), "")
    assert "Fit the tokenizer afresh" in page


def test_the_refit_is_served_but_never_judged_or_inherited(grown):
    workspace, served = Workspace.open(grown), Recommender.load(grown).bundle
    audited = Bundle.load(workspace.store.bundle(2), CPU, audited=True).model
    assert not torch.equal(served.model.dense.weight, audited.dense.weight)
    assert served.model.items.counts.sum() == len(workspace.dataset.events)
    assert audited.items.counts.sum() == len(workspace.before_test.events)
    parent = pinned_parent(workspace).bundle
    assert parent.model.items.counts.sum() == parent.facts.data.events["train"]
    with open_registry(workspace.store, workspace.settings.registry) as registry:
        judged = registry.describe(2).verdict.champion
    assert judged.rival_ndcg + judged.difference == pytest.approx(served.audit["model"]["ndcg"])


def test_the_refit_s_probabilities_are_at_the_level_that_the_newest_window_showed(grown):
    served = Recommender.load(grown)
    audited = promotion.as_audited(Workspace.open(grown), 2, served.snapshot)
    queries = served.snapshot.queries(served.snapshot.newest_time)
    before, after = (its.lists(queries, 10)[2].mean() for its in (audited, served))
    observed = before * Audit(**served.bundle.audit).metrics()["observed_over_expected"]
    assert after == pytest.approx(observed, rel=0.35)


def test_the_best_baseline_is_served_as_it_was_audited_and_is_no_run_s_parent(folder):
    workspace = Workspace.open(folder)
    best = Audit.load(workspace.bundle).best_baseline
    with pytest.raises(InputError, match='Choose from "best sellers"'):
        register_baseline(workspace, "oracle")
    version = register_baseline(workspace, None)
    assert promotion.gate(workspace, version).rival == 2
    with open_registry(workspace.store, workspace.settings.registry) as registry:
        registry.promote(version, "A trial", force=True)
    served = Recommender.load(folder)
    audit = Audit(**served.bundle.audit)
    assert (served.bundle.facts.baseline, version) == (best.rival, 3)
    assert audit.model.ndcg == pytest.approx(best.rival_ndcg)
    assert audit.metrics()["observed_over_expected"] == pytest.approx(1, abs=0.4)
    assert "lists are those of the best" in render_report(audit, served.bundle.facts, "it")
    assert len(served.recommend(USER).items) == len(served.recommend("nobody").items) == 10
    begin(folder, {"split.share": 0.09})
    assert read_pin(folder).version is None


def test_a_copy_may_not_feed_the_replicas_and_on_taking_over_undoes_no_recall_or_erasure(
    refresh, folder, tmp_path
):
    shared = tmp_path / "shared"
    begin(folder, {"serve.snapshots": str(shared)})
    items.hide_items(Workspace.open(folder), ["P0003"])
    copy = shutil.copytree(folder, tmp_path / "clone", symlinks=True)
    folder = folder.rename(tmp_path / "moved")
    items.hide_items(Workspace.open(folder), ["P0001"])
    forget(Workspace.open(folder), [USER])
    with pytest.raises(FairsidError, match="Another workspace feeds"):
        refresh(copy)
    (shared / "writer").unlink()
    with pytest.raises(FairsidError, match="Users were erased"):
        items.hide_items(Workspace.open(copy), ["P0002"])
    for name in ("forgotten.txt", "registry/forgotten.key"):
        shutil.copyfile(folder / name, copy / name)
    with pytest.raises(FairsidError, match="fairsid refresh"):
        publish(Workspace.open(copy))
    refresh(copy)
    publish(Workspace.open(copy))
    amendments, snapshot = (
        shared / f"{its}s" / (shared / its).read_text() for its in ("amendment", "snapshot")
    )
    assert Amendments.load(amendments).hidden.to_pylist() == ["P0001", "P0002", "P0003"]
    assert USER not in Snapshot.load(snapshot).user_ids.to_pylist()


def test_the_pin_moves_only_with_the_inputs_or_the_settings(folder):
    begin(folder)
    assert (read_pin(folder).version, read_pin(folder).exclude_seen) == (1, True)
    params = (folder / "params.yaml").read_text()
    (folder / "params.yaml").write_text(params.replace("width: 32", "width: 16"))
    with pytest.raises(InputError, match=r"model\.width differs"):
        run_stage(Workspace.open(folder), "train")
    begin(folder)
    assert (read_pin(folder).version, read_pin(folder).exclude_seen) == (None, True)
    begin(folder, {"model.width": 32})
    assert read_pin(folder).version == 1
    begin(folder, cold=True)
    assert read_pin(folder).version is None


def test_a_cut_export_stops_the_run_until_it_is_accepted(refresh, folder):
    (folder / "exports" / "events-2.tsv").unlink()
    copies = sorted((folder / "data").rglob("*"))
    with pytest.raises(InputError, match=r"(?s)It ends at.*--accept-input"):
        refresh(folder)
    assert sorted((folder / "data").rglob("*")) == copies
    refresh(folder, accept_input=True)
    refresh(folder)


def test_a_person_s_approval_and_a_rollback_hold_promotion(night, folder):
    roll_back(folder)
    workspace, passed = Workspace.open(folder), Verdict(approved=True, reasons=[], rival=1)
    assert "replaced it before" in promotion.promote(workspace, 2, passed).summary
    outcome = night(folder, {"calibrate.shrinkage": 2})
    assert (outcome.version, outcome.promoted, "paused" in outcome.summary) == (3, False, True)
    with open_registry(workspace.store, workspace.settings.registry) as registry:
        registry.resume()
    moved_on = passed.model_copy(update={"rival": 2})
    assert "champion changed" in promotion.promote(workspace, 3, moved_on).summary
    with overriding(folder, {"gate.approval": True}), running(folder) as asking:
        assert "gate.approval" in promotion.promote(asking, 3, passed).summary
    assert promotion.promote(workspace, 3, passed).promoted


def test_added_and_hidden_items_outlast_rollbacks_and_refreshes(
    refresh, folder, items_with_vectors
):
    workspace, (best, second, *_) = Workspace.open(folder), ids(folder)
    twin = items_with_vectors.to_pandas().query("item_id == @best")
    twin = twin.assign(item_id="twin", price=1234).rename(columns={"price": "Price"})
    twin.to_parquet(folder / "new.parquet")
    assert items.add_items(workspace, folder / "new.parquet") == {"added": 1, "updated": 0}
    assert items.hide_items(workspace, [best, "not yet"])["hidden"] == 1
    for change in (roll_back, refresh):
        change(folder)
        assert ids(folder, where={"price": {"min": 1000}}) == ["twin"]
        assert ids(folder, allow=[best, second]) == [second]
        assert Recommender.load(folder).similar(best).items[0].item_id == "twin"

    (folder / "exports" / "events-3.csv").write_text(
        "user_id,item_id,timestamp\nu,twin,2025-06-01 10:00:00\n"
    )
    refresh(folder)
    trained_on = Workspace.open(folder).dataset.items.to_pandas().set_index("item_id")
    assert trained_on.title["twin"] == twin.title.item()
    items.show_items(workspace, [best])
    assert ids(folder, allow=[best]) == [best]
    twin.drop(columns="vector").assign(item_id="other").to_csv(folder / "new.csv", index=False)
    with pytest.raises(InputError, match="needs a vector"):
        items.add_items(workspace, folder / "new.csv")


def test_updating_an_item_keeps_its_other_columns_and_leaves_it_hidden(folder, items_with_vectors):
    workspace, first = Workspace.open(folder), items_with_vectors.to_pandas()[:1]
    first[["item_id"]].assign(price=1234).to_parquet(folder / "new.parquet")
    items.hide_items(workspace, ["P0000"])
    assert items.add_items(workspace, folder / "new.parquet") == {"added": 0, "updated": 1}
    where = {"price": 1234, "brand": first.brand.item(), "title": first.title.item()}
    assert ids(folder, where=where, exclude_seen=False) == []
    items.show_items(workspace, ["P0000"])
    assert ids(folder, where=where, exclude_seen=False) == ["P0000"]


@pytest.mark.parametrize(
    "text",
    [
        "P0001\nP0002\nP0003\n",
        "Item ID\nP0001\n\nP0002\nP0003\n",
        "SKU;Stock\nP0001;3\nP0002;1\nP0003;9\nP0004;0\n",
    ],
)
def test_a_stock_list_replaces_the_last_and_brings_back_no_recalled_item(folder, text):
    workspace, stock = Workspace.open(folder), folder / "stock.csv"
    items.hide_items(workspace, ["P0003\r"])
    stock.write_text(text)
    with pytest.raises(InputError, match=r"(?s)would leave 2 of the 959.*--accept-input"):
        items.keep_in_stock(workspace, stock)
    stock.write_text("\n".join(f"P{n:04d}" for n in range(900))[:-2])
    with pytest.raises(InputError, match="--accept-input"):
        items.keep_in_stock(workspace, stock)
    assert len(ids(folder)) == 10
    for listed in ("P0009\nP0010\n", text):
        stock.write_text(listed)
        items.keep_in_stock(workspace, stock, accept_input=True)
    stock.write_text("1\n2\n")
    with pytest.raises(InputError, match="Nothing was hidden"):
        items.keep_in_stock(workspace, stock)
    assert sorted(ids(folder, exclude_seen=False)) == ["P0001", "P0002"]
    assert items.show_items(workspace, None)["hidden"] == 0


def test_a_forgotten_user_stays_forgotten_and_takes_no_one_else_s_events(refresh, folder):
    others = Recommender.load(folder).history("U0008")
    events = len(Workspace.open(folder).dataset.events) - len(
        Recommender.load(folder).history(USER)
    )
    erasure = forget(Workspace.open(folder), [f"{USER} \r", "nobody"])
    assert (erasure.not_in_snapshot, "events-*" in erasure.out_of_reach[0]) == (["nobody"], True)
    for change in (roll_back, refresh):
        change(folder)
        recommender = Recommender.load(folder)
        assert (recommender.recommend(USER).fallback, recommender.history("U0008")) == (
            "unknown_user",
            others,
        )
        [copy] = (folder / "data").glob("imported/events-*/*")
        assert USER not in set(pd.read_parquet(copy).user_id)
    assert len(Workspace.open(folder).dataset.events) == events


def test_erased_ids_cannot_be_guessed_and_nothing_is_imported_without_their_key(
    refresh, folder, monkeypatch
):
    plain, key = sha256(USER.encode()).hexdigest(), folder / "registry" / "forgotten.key"
    (listed := folder / "forgotten.txt").write_text(f"# As 0.1.0 wrote it.\n{plain}\n")
    refresh(folder)
    assert plain not in listed.read_text()
    assert Recommender.load(folder).recommend(USER).fallback == "unknown_user"
    text = listed.read_text()
    listed.unlink()
    with pytest.raises(InputError, match="no longer lists them"):
        refresh(folder)
    listed.write_text(text)
    secret = key.read_text()
    key.unlink()
    for given in ("", "wrong"):
        monkeypatch.setenv("FAIRSID_FORGET_KEY", given)
        with pytest.raises(InputError, match="Nothing is imported"):
            refresh(folder)
    monkeypatch.setenv("FAIRSID_FORGET_KEY", secret)
    begin(folder)


def test_an_item_that_leaves_the_catalogue_leaves_the_lists_until_it_is_back(refresh, folder):
    best, file = ids(folder)[0], folder / "exports" / "items.parquet"
    catalogue = pd.read_parquet(file)
    catalogue[catalogue.item_id != best].to_parquet(file)
    for _ in range(2):
        refresh(folder)
        items.show_items(Workspace.open(folder), None)
        assert (
            best in Recommender.load(folder).snapshot.item_ids.to_pylist(),
            ids(folder, allow=[best]),
        ) == (True, [])
    catalogue[catalogue.item_id == best].to_parquet(folder / "back.parquet")
    items.add_items(Workspace.open(folder), folder / "back.parquet")
    assert ids(folder, allow=[best]) == [best]
    items.reset_items(Workspace.open(folder), None)
    assert ids(folder, allow=[best]) == []
    catalogue.to_parquet(file)
    refresh(folder)
    assert ids(folder)[0] == best


@pytest.mark.parametrize("damage", ["cut", "gone", "pointer"])
def test_a_refresh_mends_the_snapshot_and_the_amendments_and_loses_no_recall(
    refresh, folder, damage
):
    workspace = Workspace.open(folder)
    items.hide_items(workspace, ids(folder)[:1])
    before, pointer = ids(folder), folder / "registry" / "amendment"
    pointer.rename(folder / "lost")
    assert ids(folder) == before
    (folder / "lost").rename(pointer)
    for part in ("snapshot", "amendment"):
        current = workspace.store.current(part)
        if damage == "cut":
            for path in current.glob("*.parquet"):
                path.write_bytes(b"PAR1")
        elif damage == "gone":
            shutil.rmtree(current)
        else:
            (workspace.store.folder / part).write_bytes(b"\0\xff")
    refresh(folder)
    assert ids(folder) == before


def test_with_the_spare_lost_too_a_refresh_asks_first(refresh, folder):
    for name in ("amendments", "spare-amendments"):
        shutil.rmtree(folder / "registry" / name)
    with pytest.raises(InputError, match=r"(?s)hidden and added items.*Restore it"):
        refresh(folder, accept_input=True)
    for name in ("amendment", "spare-amendment"):
        (folder / "registry" / name).unlink()
    refresh(folder)
    assert len(ids(folder)) == 10


def test_a_refresh_refuses_a_shuffled_log_but_not_one_that_lacks_forgotten_users(refresh, folder):
    forget(Workspace.open(folder), [f"U{n:04d}" for n in range(60)])
    refresh(folder)
    log = pd.read_csv(file := folder / "exports" / "events-1.csv")
    log.assign(user_id=log.user_id.sample(frac=1, random_state=0).to_numpy()).to_csv(
        file, index=False
    )
    with pytest.raises(InputError, match="gone or changed"):
        refresh(folder)


def test_a_misspelt_training_setting_blocks_no_recall_erasure_or_rollback(refresh, folder, command):
    params = (file := folder / "params.yaml").read_text()
    file.write_text(params.replace("  width:", "  widht:").replace("  min_rating:", "  min_ratng:"))
    best, workspace = ids(folder)[0], Workspace.for_operations(folder)
    assert "model.widht" in command("items", "hide", best, "-C", folder).stderr
    assert best not in ids(folder)
    assert "data/imported" in forget(workspace, [USER]).purged
    with pytest.raises(InputError, match="widht"):
        refresh(folder)
    file.write_text(params.replace("  width:", "  width: [\n  width:"))
    assert items.show_items(Workspace.for_operations(folder), [best])["hidden"] == 0
    file.write_text(params.replace("\nserve:", "\nserv:"))
    with pytest.raises(InputError, match='"serv"'):
        Workspace.for_operations(folder)


def test_changing_a_price_changes_no_text_and_every_change_can_be_undone(
    night, refresh, shop, quick, tmp_path
):
    titles = shop["items"].to_pandas()[["item_id", "title", "brand"]]
    log = shop["events"].to_pandas().merge(titles[:300])
    log.to_csv(tmp_path / "log.csv", index=False)
    create_workspace(
        folder := tmp_path / "shop",
        quick | {"data.events": str(tmp_path / "log.csv"), "gate.margin": 1},
    )
    night(folder)
    workspace, (first, second) = Workspace.open(folder), log.item_id.unique()[:2]
    hashes = workspace.dataset.facts.hashes

    def add(text):
        (tmp_path / "new.csv").write_text(text)
        items.add_items(workspace, tmp_path / "new.csv")
        return Recommender.load(folder, 1).snapshot

    added = add("item_id,title,brand\ntwin,Folding camp chair,Eskel\n")
    priced = add(f"item_id,price,brand\ntwin,5,\n{first},7,\n")
    assert torch.equal(priced.vectors.values, added.vectors.values)
    assert priced.items.drop_columns("price") == added.items
    refresh(folder)
    assert Workspace.open(folder).dataset.facts.hashes == hashes
    where = {"where": {"price": {"max": 9}}, "exclude_seen": False}
    assert set(ids(folder, **where)) == {"twin", first}

    add(f"item_id,title\n{second},Folding camp chair\n")
    same_words = add(f"item_id,Brand\n{second},Eskel\n")
    rows = rows_in(pa.array(["twin", second]), same_words.item_ids)
    assert torch.dot(*same_words.vectors.values[rows]) > 0.999
    assert items.reset_items(workspace, [second]) == {"reset": 1}
    assert Recommender.load(folder, 1).title(second) == titles.set_index("item_id").title[second]
    items.reset_items(workspace, None)
    refresh(folder)
    assert Workspace.open(folder).dataset.items == workspace.dataset.items
