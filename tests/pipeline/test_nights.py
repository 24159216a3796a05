"""Successive nights in one process: the flow's own steps, with no Prefect or DVC around them."""

import shutil

import pandas as pd
import pytest
import torch

from fairsid import InputError, Recommender
from fairsid.audit.report import render_report
from fairsid.audit.results import Audit, Verdict
from fairsid.hardware import CPU
from fairsid.id_index import rows_in
from fairsid.pipeline import items, release
from fairsid.pipeline.create import create_workspace
from fairsid.pipeline.forget import forget
from fairsid.pipeline.parent import pinned_parent, read_pin
from fairsid.pipeline.run import running
from fairsid.pipeline.snapshots import refresh_snapshot
from fairsid.pipeline.stages import STAGES, run_stage
from fairsid.pipeline.workspace import Workspace
from fairsid.registry.registry import open_registry
from fairsid.serving.amendments import Amendments
from fairsid.serving.bundle import Bundle

USER = "U0007"


def night(folder, overrides=None, stages=STAGES, **options):
    with running(folder, overrides, **options) as workspace:
        for stage in stages:
            run_stage(Workspace.open(folder), stage)
        if stages is not STAGES:
            return refresh_snapshot(workspace) if stages else None
        verdict = release.gate(workspace, version := release.register(workspace))
        refresh_snapshot(workspace)
        return release.promote(workspace, version, verdict)


def refresh(folder):
    night(folder, stages=STAGES[:2])


def roll_back(folder):
    workspace = Workspace.open(folder)
    with open_registry(workspace.store, workspace.settings.registry) as registry:
        registry.roll_back()


def ids(folder, **request):
    return [item.item_id for item in Recommender.load(folder).recommend(USER, **request).items]


def two_nights(folder, log, catalogue, settings):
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
def grown(tmp_path_factory, shop, items_with_vectors, quick):
    inputs = shop["events"].to_pandas(), items_with_vectors.to_pandas()
    return two_nights(
        tmp_path_factory.mktemp("a [shop]"), *inputs, quick | {"retrain.last_pass_epochs": 2}
    )


@pytest.fixture
def folder(grown, tmp_path):
    return shutil.copytree(grown, tmp_path / "copy", symlinks=True)


@pytest.mark.parametrize("vectors", ["given", "co-occurrence"])
def test_a_warm_run_keeps_every_id_and_appends_the_new_items(grown, shop, quick, tmp_path, vectors):
    if vectors != "given":
        grown = two_nights(tmp_path, shop["events"].to_pandas(), None, quick)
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


def test_the_refit_s_probabilities_are_at_the_level_that_the_audit_observed(grown):
    served = Recommender.load(grown)
    audited = release.as_audited(Workspace.open(grown), 2, served.snapshot)
    queries = served.snapshot.queries(served.snapshot.newest_time)
    before, after = (its.lists(queries, 10)[2].mean() for its in (audited, served))
    observed = before * Audit(**served.bundle.audit).metrics()["observed_over_expected"]
    assert after == pytest.approx(observed, rel=0.35)


def test_a_clone_s_refresh_undoes_no_recall_on_the_replicas(folder, tmp_path):
    night(folder, {"serve.snapshots": str(tmp_path / "shared")}, stages=())
    clone = shutil.copytree(folder, tmp_path / "clone", symlinks=True)
    items.hide_items(Workspace.open(folder), ["P0001"])
    items.hide_items(Workspace.open(clone), ["P0002"])
    name = (tmp_path / "shared" / "amendment").read_text()
    hidden = Amendments.load(tmp_path / "shared" / "amendments" / name).hidden
    assert hidden.to_pylist() == ["P0001", "P0002"]


def test_the_pin_moves_only_with_the_inputs_or_the_settings(folder):
    night(folder, stages=())
    assert (read_pin(folder).version, read_pin(folder).exclude_seen) == (1, True)
    params = (folder / "params.yaml").read_text()
    (folder / "params.yaml").write_text(params.replace("width: 32", "width: 16"))
    with pytest.raises(InputError, match=r"model\.width differs"):
        run_stage(Workspace.open(folder), "train")
    night(folder, stages=())
    assert (read_pin(folder).version, read_pin(folder).exclude_seen) == (None, True)
    night(folder, {"model.width": 32}, stages=())
    assert read_pin(folder).version == 1
    night(folder, stages=(), cold=True)
    assert read_pin(folder).version is None


def test_a_cut_export_stops_the_run_until_it_is_accepted(folder):
    (folder / "exports" / "events-2.tsv").unlink()
    copies = sorted((folder / "data").rglob("*"))
    with pytest.raises(InputError, match=r"(?s)It ends at.*--accept-input"):
        refresh(folder)
    assert sorted((folder / "data").rglob("*")) == copies
    night(folder, stages=STAGES[:2], accept_input=True)
    refresh(folder)


def test_a_person_s_approval_and_a_rollback_hold_promotion(folder):
    roll_back(folder)
    workspace, passed = Workspace.open(folder), Verdict(approved=True, reasons=[], rival=1)
    assert "replaced it before" in release.promote(workspace, 2, passed).summary
    outcome = night(folder, {"calibrate.shrinkage": 2})
    assert (outcome.version, outcome.promoted, "paused" in outcome.summary) == (3, False, True)
    with open_registry(workspace.store, workspace.settings.registry) as registry:
        registry.resume()
    moved_on = passed.model_copy(update={"rival": 2})
    assert "champion changed" in release.promote(workspace, 3, moved_on).summary
    with running(folder, {"gate.approval": True}) as asking:
        assert "gate.approval" in release.promote(asking, 3, passed).summary
    assert release.promote(workspace, 3, passed).promoted


def test_added_and_hidden_items_outlast_rollbacks_and_refreshes(folder, items_with_vectors):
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
    twin.drop(columns="vector").to_csv(folder / "new.csv", index=False)
    with pytest.raises(InputError, match="needs a vector"):
        items.add_items(workspace, folder / "new.csv")


def test_updating_an_item_keeps_its_other_columns_and_leaves_it_hidden(folder, items_with_vectors):
    workspace, first = Workspace.open(folder), items_with_vectors.to_pandas()[:1]
    first[["item_id", "vector"]].assign(price=1234).to_parquet(folder / "new.parquet")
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
    items.hide_items(workspace, ["P0003"])
    for listed in ("P0009\nP0010\n", text):
        stock.write_text(listed)
        items.keep_in_stock(workspace, stock)
    stock.write_text("1\n2\n")
    with pytest.raises(InputError, match="Nothing was hidden"):
        items.keep_in_stock(workspace, stock)
    assert sorted(ids(folder, exclude_seen=False)) == ["P0001", "P0002"]
    assert items.show_items(workspace, None)["hidden"] == 0


def test_a_forgotten_user_stays_forgotten_and_takes_no_one_else_s_events(folder):
    others = Recommender.load(folder).history("U0008")
    events = len(Workspace.open(folder).dataset.events) - len(
        Recommender.load(folder).history(USER)
    )
    erasure = forget(Workspace.open(folder), [USER, "nobody"])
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
