import os
import random
import shutil
import signal
import sys
from dataclasses import replace
from itertools import count

import pytest
from mlflow import MlflowClient

from fairsid.audit.results import Verdict
from fairsid.errors import FairsidError, InputError
from fairsid.registry.registry import open_registry
from fairsid.registry.settings import RegistrySettings
from fairsid.store.manifest import verify
from fairsid.store.store import Store

APPROVED = Verdict(approved=True, reasons=[])


def opened(folder):
    return open_registry(Store(folder), RegistrySettings())


@pytest.fixture(scope="module")
def bundles(recommender, tmp_path_factory):
    folders = [tmp_path_factory.mktemp("bundle") for _ in range(4)]
    for number, folder in enumerate(folders):
        facts = recommender.bundle.facts.model_copy(update={"fairsid_version": str(number)})
        replace(recommender.bundle, facts=facts).save(folder)
    return folders


@pytest.fixture(scope="module")
def three_promoted(bundles, tmp_path_factory):
    with opened(folder := tmp_path_factory.mktemp("registry")) as registry:
        for bundle in bundles[:3]:
            registry.record_verdict(version := registry.register(bundle, {}, {}), APPROVED)
            registry.promote(version, automatic=True)
    return folder


@pytest.fixture
def registry(three_promoted, tmp_path):
    with opened(shutil.copytree(three_promoted, tmp_path / "moved here")) as registry:
        yield registry


def test_rollbacks_go_back_one_by_one_and_pause_promotion(registry, monkeypatch):
    monkeypatch.setenv("FAIRSID_ACTOR", "on-call")
    assert [registry.roll_back(reason="Sales fell"), registry.roll_back()] == [2, 1]
    with pytest.raises(InputError, match="no earlier champion"):
        registry.roll_back()
    change = registry.log.changes[3]
    assert (change.version, change.previous, change.by, change.reason) == (
        2,
        3,
        "on-call",
        "Sales fell",
    )
    assert (registry.store.champion(), registry.log.withdrawn) == (1, {2, 3})
    registry.promote(3)
    assert (registry.log.pause.version, registry.log.predecessor) == (1, 1)
    registry.resume()
    assert registry.log.pause is None


def test_a_version_that_the_gate_has_not_approved_needs_force_and_a_reason(registry, bundles):
    version = registry.register(bundles[3], {}, {})
    for how in ({}, {"force": True}, {"reason": "Why not"}, {"force": True, "reason": " "}):
        with pytest.raises(InputError, match="--force --reason"):
            registry.promote(version, **how)
    with pytest.raises(InputError, match="never the champion"):
        registry.roll_back(version)
    registry.promote(version, "A trial", force=True)
    assert (registry.store.champion(), registry.log.changes[-1].action) == (4, "force")


def test_the_champion_cannot_be_deleted_and_no_number_is_used_twice(registry, bundles):
    with pytest.raises(InputError, match="champion"):
        registry.delete([1, 3])
    assert registry.older_than_the_last(0) == [1]
    registry.delete([2, registry.register(bundles[3], {}, {})])
    assert (registry.store.versions(), registry.log.predecessor) == ([1, 3], 1)
    assert registry.register(bundles[3], {}, {}) == 5


def test_a_corrupt_bundle_is_never_made_champion_and_registering_it_again_mends_it(
    registry, bundles
):
    (registry.store.bundle(2) / "model.safetensors").write_bytes(b"")
    with pytest.raises(FairsidError, match=r"2/model\.safetensors is corrupt"):
        registry.roll_back()
    assert (registry.store.champion(), len(registry.log.changes)) == (3, 3)
    assert registry.register(bundles[1], {}, {}) == registry.roll_back() == 2


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.slow
def test_a_kill_at_any_point_of_a_release_leaves_a_registry_that_can_finish_it(
    three_promoted, bundles, tmp_path
):
    def release(folder):
        with opened(folder) as registry:
            registry.record_verdict(version := registry.register(bundles[3], {}, {}), APPROVED)
            registry.promote(version)
            if 1 in registry.store.versions():
                registry.delete([1])

    def traced(folder, fatal=None):
        """The number of our own lines that ran."""
        lines = count()

        def trace(frame, event, _):
            if event == "line" and next(lines) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            name = frame.f_code.co_filename
            return trace if name.endswith(("/registry/registry.py", "serving/store.py")) else None

        sys.settrace(trace)
        try:
            release(folder)
        finally:
            sys.settrace(None)
        return next(lines)

    lines = traced(shutil.copytree(three_promoted, tmp_path / "whole"))
    champions = set()
    for fatal in random.Random(0).sample(range(lines), 20):
        store = Store(shutil.copytree(three_promoted, tmp_path / str(fatal)))
        if not (child := os.fork()):
            try:
                traced(store.root, fatal)
            finally:
                os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        champions.add(store.champion())
        for version in store.versions():
            verify(store.bundle(version))
        release(store.root)
        uri = f"sqlite:///{store.folder}/mlflow.db"
        alias = MlflowClient(uri, uri).get_model_version_by_alias("fairsid", "champion")
        assert (store.champion(), int(alias.version), store.versions()) == (4, 4, [2, 3, 4])
        with opened(store.root) as registry:
            assert [change.version for change in registry.log.changes] == [1, 2, 3, 4, 1]
        assert not list(store.folder.glob(".partial-*"))
    assert champions == {3, 4}


def test_what_is_deleted_in_mlflow_stops_nothing_and_loses_no_bundle(registry, bundles):
    client, store = registry.records.client, registry.store
    for version in ("1", "3"):
        client.delete_model_version("fairsid", version)
    client.delete_experiment(client.get_experiment_by_name("fairsid").experiment_id)
    with opened(store.root) as again:
        assert (again.register(bundles[3], {}, {}), store.champion()) == (4, 3)
        assert again.describe(1).metrics == again.describe(2).metrics
        assert "deleted in MLflow" in again.describe(1).origin["note"]
        assert again.roll_back() == 2
        again.delete([1])
    assert store.versions() == [2, 3, 4]


@pytest.mark.parametrize("answers", [None, b"", b"[1]"])
def test_a_reader_sees_a_change_in_mlflow_whatever_was_kept_of_its_answers(registry, answers):
    registry.records.client.set_model_version_tag("fairsid", "2", "owner", "search team")
    if answers is not None:
        (registry.store.folder / "answers.json").write_bytes(answers)
    for needs_mlflow in (True, False):
        with opened(registry.store.root) as again:
            assert again.describe(2).origin["owner"] == "search team"
        assert ("client" in vars(again.records)) == needs_mlflow


def test_an_alias_that_is_moved_in_mlflow_is_put_back_with_a_word_here_and_there(registry, caplog):
    registry.roll_back()
    assert not caplog.text
    registry.records.client.set_registered_model_alias("fairsid", "champion", "3")
    with opened(registry.store.root) as again:
        assert (again.store.champion(), "models promote 3" in caplog.text) == (2, True)
    assert (
        "models promote 3" in registry.records.client.get_model_version("fairsid", "3").tags["note"]
    )
