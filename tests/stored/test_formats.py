import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fairsid import InputError, Recommender
from fairsid.audit.report import render_report
from fairsid.audit.results import Audit
from fairsid.flow.dvc import stages_of
from fairsid.registry.registry import open_registry
from fairsid.store.amendments import Amendments
from fairsid.tokenizer.text import EmbedSettings
from fairsid.workspace.template import TEMPLATE, read_yaml
from fairsid.workspace.upgrade import FLOWS, flow_file, require_upgraded, upgrade
from fairsid.workspace.workspace import Workspace

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(HERE.glob("*.tar.xz")), ids=lambda path: path.name)
def folder(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def format_2(tmp_path):
    shutil.unpack_archive(HERE / "format-2.tar.xz", tmp_path, filter="data")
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


@pytest.mark.parametrize("version", ["1", "2"])
def test_nine_in_ten_of_a_migrated_bundle_s_top_ten_stay_and_it_can_be_saved(format_2, version):
    expected = json.loads((HERE / "format-2-lists.json").read_text())[version]
    Recommender.load(format_2, version).save(format_2 / "saved")
    for recommender in (Recommender.load(format_2, version), Recommender.load(format_2 / "saved")):
        kept = [
            item.item_id in items.split()
            for user, items in expected.items()
            for item in recommender.recommend(user).items
        ]
        assert np.mean(kept) >= 0.9


def test_a_stored_workspace_upgrades_and_retrains_with_nothing_lost(folder, flow):
    workspace = Workspace.open(folder)
    hidden = Amendments.load(workspace.store.current("amendment")).hidden.to_pylist()
    upgrade(folder)
    assert flow(folder, "training").verdict.rival == 2
    with open_registry(workspace.store, workspace.settings.registry) as registry:
        assert [change.version for change in registry.log.changes][:2] == [1, 2]
        assert registry.describe(2).verdict.rival == 1
    for version in (1, 2, 3):
        recommender = Recommender.load(folder, version)
        assert recommender.recommend("U0002").fallback == "unknown_user"
        found = recommender.recommend("U0007", allow=[*hidden, "added"]).items
        assert (len(hidden), [item.item_id for item in found]) == (1, ["added"])


def test_training_asks_for_the_upgrade_which_gives_today_s_pipeline_once(format_2, command):
    before = Workspace.open(format_2)
    with pytest.raises(InputError, match=r"(?s)lacks the stage rank.*fairsid upgrade"):
        stages_of(before)
    assert flow_file(format_2, "refresh") == TEMPLATE / "flows" / "refresh.py"
    assert "removed debias.new_item_budget" in command("upgrade", "-C", format_2).stdout
    require_upgraded(format_2)
    for name in ("dvc.yaml", *FLOWS):
        assert (format_2 / name).read_text() == (TEMPLATE / name).read_text()
    routes = "import service; print(*service.Fairsid.apis)"  # That file stays as it was released.
    served = subprocess.check_output([sys.executable, "-c", routes], cwd=format_2 / "bentos")
    assert set(served.split()) == {b"recommend", b"recommend_batch", b"similar"}
    assert Workspace.open(format_2).settings == before.settings.model_copy(
        update={"embed": EmbedSettings()}
    )
    assert "no event yet" not in (format_2 / "params.yaml").read_text()
    assert upgrade(format_2) == []


def test_an_upgrade_keeps_every_edit(format_2):
    def edit(name, old, new):
        text = (format_2 / name).read_text()
        assert old in text
        (format_2 / name).write_text(text := text.replace(old, new, 1))
        return text

    edit("dvc.yaml", "      - parent\n", "      - parent\n      - notes.txt  # Ours.\n")
    edit("dvc.yaml", "${run_stage} train", "nice ${run_stage} train")
    pipeline = edit("dvc.yaml", "\nplots:", "  export:\n    cmd: echo done\n\nplots:")
    edit("params.yaml", "new_item_budget: 0.04", "new_item_budget: 0")
    edit("params.yaml", "  budget: 0.02", "  budget: 0.07  # Agreed in May.")
    edit("params.yaml", "  strength: null", "  # Ask Sales first.\n  strength: null")
    edit("params.yaml", "  margin: 1", "  margin: 0.05")
    hook = "    return outcome", "    print(outcome)\n    return outcome"
    edit("flows/training.py", *hook)
    clashing = edit("flows/refresh.py", "accept_input=accept_input", "accept_input=True")
    assert "Finish flows/refresh.py.merged" in "".join(upgrade(format_2))

    stages, todays = (read_yaml(its / "dvc.yaml")["stages"] for its in (format_2, TEMPLATE))
    assert stages["export"] == {"cmd": "echo done"}
    assert stages["train"]["cmd"] == "nice ${run_stage} train"
    for name, stage in todays.items():
        for part in ("deps", "params", "outs"):
            own = ["notes.txt"] * ((name, part) == ("audit", "deps"))
            assert sorted(map(str, stages[name][part])) == sorted(map(str, [*stage[part], *own]))
    assert "# Ours." in (format_2 / "dvc.yaml").read_text()
    for comment in ("# Agreed in May.", "# Ask Sales first."):
        assert comment in (format_2 / "params.yaml").read_text()
    settings = Workspace.open(format_2).settings
    assert (settings.debias.budget, settings.rank.new_item_share) == (0.07, 0)
    assert (settings.gate.margin, settings.gate.fairness_margin) == (None, 2)
    assert (format_2 / "dvc.yaml.before-upgrade").read_text() == pipeline
    todays = (TEMPLATE / "flows/training.py").read_text()
    assert (format_2 / "flows/training.py").read_text() == todays.replace(*hook)
    assert (format_2 / "flows/refresh.py").read_text() == clashing
    with pytest.raises(InputError, match=r"flows/refresh\.py"):
        flow_file(format_2, "refresh")


def test_a_workspace_that_lacks_only_the_recipe_keeps_its_edits(tmp_path):
    params = (TEMPLATE / "params.yaml").read_text().replace("recipe: default\n", "")
    params = params.replace("method: auto", "method: bsq").replace("margin: null", "margin: 0.05")
    (tmp_path / "params.yaml").write_text(params)
    pipeline = (TEMPLATE / "dvc.yaml").read_text().replace("[recipe, ", "[")
    (tmp_path / "dvc.yaml").write_text(
        pipeline.replace("${run_stage} rank", "nice ${run_stage} rank")
    )
    with pytest.raises(InputError, match="the parameter recipe"):
        require_upgraded(tmp_path)
    upgrade(tmp_path)
    require_upgraded(tmp_path)
    rank, params = (
        read_yaml(tmp_path / "dvc.yaml")["stages"]["rank"],
        read_yaml(tmp_path / "params.yaml"),
    )
    assert (rank["cmd"], "recipe" in rank["params"]) == ("nice ${run_stage} rank", True)
    assert (params["gate"]["margin"], params["tokenize"]["method"]) == (0.05, "auto")
