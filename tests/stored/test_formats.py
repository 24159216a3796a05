import json
import shutil
from pathlib import Path

import pytest

from fairsid import Recommender
from fairsid.audit.report import render_report
from fairsid.audit.results import Audit
from fairsid.pipeline import release
from fairsid.pipeline.parent import read_pin
from fairsid.pipeline.run import running
from fairsid.pipeline.snapshots import refresh_snapshot
from fairsid.pipeline.stages import STAGES, run_stage
from fairsid.pipeline.workspace import Workspace
from fairsid.registry.registry import open_registry


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def folder(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    return tmp_path


def test_each_stored_version_gives_the_lists_that_it_gave(folder):
    for case in json.loads((folder / "expected.json").read_text()):
        recommender = Recommender.load(folder, case["version"])
        answer = recommender.recommend(**case["request"])
        assert [item.item_id for item in answer.items] == case["items"]
        chances = [item.probability for item in answer.items]
        assert chances == pytest.approx(case["probabilities"], rel=1e-3)
        bundle = recommender.bundle
        assert "Accuracy" in render_report(Audit(**bundle.audit), bundle.facts, "it")


def test_a_stored_workspace_keeps_its_log_and_goes_on_training(folder):
    workspace = Workspace.open(folder)
    with open_registry(workspace.store, workspace.settings.registry) as registry:
        assert [change.version for change in registry.log.changes] == [1, 2]
        assert registry.describe(2).verdict.rival == 1
    with running(folder) as workspace:
        assert read_pin(folder).version == 2  # The forgotten user has changed the log.
        for stage in STAGES:
            run_stage(workspace, stage)
        assert release.gate(workspace, release.register(workspace)).rival == 2
        refresh_snapshot(workspace)
    assert Recommender.load(folder, 3).recommend("U0002").fallback == "unknown_user"
