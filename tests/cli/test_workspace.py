"""One workspace, used through the real commands: Prefect, DVC, MLflow and BentoML all run."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient
from pyarrow import csv

from fairsid import InputError, Recommender
from fairsid.audit.results import Verdict
from fairsid.flow.create import create_workspace
from fairsid.release import promotion
from fairsid.workspace.lock import locked
from fairsid.workspace.template import STAGES, TEMPLATE
from fairsid.workspace.workspace import Workspace

USER = "U0007"


@pytest.fixture(scope="module")
def trained(tmp_path_factory, shop, quick, command):
    exports = tmp_path_factory.mktemp("exports")
    for name, table in shop.items():
        csv.write_csv(table, exports / f"{name}.csv")
    files = [word for name in shop for word in (f"--{name}", f"{name}.csv")]
    changes = [f"--set={key}={value}" for key, value in quick.items() if "last_pass" not in key]
    folder = tmp_path_factory.mktemp("workspaces") / "my shop"
    command("init", folder, *files, *changes, cwd=exports)
    (folder / ".env").write_text("SECRET=1")
    return folder, command("run", "-C", folder, "--json")


@pytest.fixture
def workspace(trained):
    return trained[0]


@pytest.fixture
def copy(workspace, tmp_path):
    return shutil.copytree(workspace, tmp_path / "copy", symlinks=True)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".fairsid" not in path.parts)
    return {path: path.read_bytes() for path in files}


def ids(answer):
    return [item["item_id"] for item in answer["items"]]


def test_a_run_does_every_stage_then_registers_and_promotes(trained, command):
    folder, run = trained
    result = json.loads(run.stdout)
    assert re.findall(r"(\w+): done in", run.stderr) == list(STAGES)
    assert (result["version"], result["approved"]) == (1, True)
    assert result["metrics"] == json.loads((folder / "metrics.json").read_text())
    assert result["metrics"]["observed_over_expected"] == pytest.approx(1, abs=0.25)

    uri = f"sqlite:///{folder}/registry/mlflow.db"
    client = MlflowClient(uri, uri)
    logged = client.get_run(client.get_model_version_by_alias("fairsid", "champion").run_id).data
    assert (logged.metrics, logged.params["model.width"]) == (result["metrics"], "32")


@pytest.mark.slow
def test_a_second_run_runs_only_a_stage_that_was_added_and_registers_no_duplicate(copy, command):
    stage = "  export: {cmd: cp metrics.json sent.json, deps: [metrics.json], outs: [sent.json]}"
    pipeline = (copy / "dvc.yaml").read_text()
    (copy / "dvc.yaml").write_text(pipeline.replace("\nplots:", f"{stage}\n\nplots:"))
    run = command("run", "-C", copy)
    assert (re.findall(r"(\w+): done in", run.stderr), (copy / "sent.json").exists()) == (
        ["export"],
        True,
    )
    assert re.findall(r"(\w+): up to date", run.stderr) == list(STAGES)
    versions = json.loads(command("models", "list", "-C", copy, "--json").stdout)
    assert [(entry["version"], entry["champion"]) for entry in versions] == [(1, True)]
    assert len(list(copy.glob("bentos/built/bentos/fairsid/v1-*"))) == 1


def imported_by(command, *words):
    log = command(*words, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    return set(re.findall(r"(?m)^import time: .*\| +(\w+)", log)), log


def test_listing_the_versions_imports_nothing_heavy(workspace, command):
    modules, _ = imported_by(command, "models", "list", "-C", workspace)
    assert modules & {"pydantic", "torch", "mlflow", "numpy"} == {"pydantic"}


@pytest.mark.slow
def test_an_idle_run_and_a_refresh_need_prefect_only_for_an_edited_flow(copy, command):
    for name, words in {"run": "audit: up to date", "refresh": "The snapshot has"}.items():
        modules, log = imported_by(command, name, "-C", copy)
        assert words in log
        assert not modules & {"prefect", "mlflow", "great_expectations"}
    with (copy / "flows" / "refresh.py").open("a") as flow:
        flow.write("    from prefect.runtime import flow_run\n    print(flow_run.flow_name)\n")
    assert command("refresh", "-C", copy).stdout == "fairsid-refresh\n"


@pytest.mark.slow
def test_a_critical_check_stops_a_refresh(copy, command):
    suite = copy / "expectations" / "events.json"
    text = suite.read_text().replace('"warning"', '"critical"')
    suite.write_text(text.replace('"max_value": 0.5', '"max_value": 0.001'))
    log = command("refresh", "-C", copy, status=2).stderr
    assert '"Users come back" failed' in log
    assert "The validate stage stopped. The champion is unchanged." in log


@pytest.mark.slow
def test_dvc_reruns_only_the_stages_that_a_change_of_calibration_or_budget_affects(copy, command):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run(["git", *identity, *words], cwd=copy, check=True)
    params = copy / "params.yaml"
    params.write_text(params.read_text().replace("shrinkage: 1.0", "shrinkage: 50.0"))
    repro = command("repro", module="dvc", cwd=copy)
    assert re.findall(r"Running stage '(\w+)'", repro.stdout) == [
        "calibrate",
        "refit",
        "balance",
        "audit",
    ]
    changed = json.loads(command("metrics", "diff", "--json", module="dvc", cwd=copy).stdout)
    assert "log_loss" in changed["metrics.json"]
    assert "ndcg_at_10" not in changed["metrics.json"]
    params.write_text(params.read_text().replace("budget: 0.02", "budget: 0.15"))
    status = json.loads(command("status", "--json", module="dvc", cwd=copy).stdout)
    assert status.keys() == {"balance", "audit"}
    plots = json.loads(command("plots", "show", "--json", module="dvc", cwd=copy).stdout)
    assert (len(plots["data"]), plots.get("errors")) == (3, None)


@pytest.mark.slow
def test_a_worse_model_is_rejected_and_can_be_promoted_by_hand(copy, command):
    run = command("run", "-C", copy, "--set", "debias.strength=5", status=3)
    assert "Worse than the champion (version 1), beyond the 2% allowed" in run.stdout
    assert "Version 2. Do not ship it. Worse than" in run.stdout
    assert "fairsid models promote 2" in run.stdout
    assert [Recommender.load(copy, name).version for name in ("champion", "latest")] == [1, 2]
    assert "--reason" in command("models", "promote", 2, "-C", copy, "--force", status=2).stderr
    command("models", "promote", 2, "-C", copy, "--force", "--reason", "A trial")
    assert Recommender.load(copy).version == 2

    command("models", "promote", 1, "-C", copy)
    assert (copy / "bentos/built/bentos/fairsid/latest").read_text().startswith("v1-")
    outcome = promotion.promote(
        Workspace.open(copy), 2, Verdict(approved=True, reasons=[], rival=1)
    )
    assert (outcome.promoted, "replaced it before" in outcome.summary) == (False, True)


def test_python_the_command_line_and_http_give_the_same_list(workspace, command, serving, capfd):
    event = {"item_id": "P0002", "timestamp": "2026-01-01T10:00:00Z", "event": "view"}
    request = {"user_id": USER, "history": ["P0001", event], "now": "2026-01-02"}
    python = Recommender.load(workspace).recommend(**request).model_dump()
    words = "--user", USER, "--now", "2026-01-02", "--history", "P0001", json.dumps(event)
    found = json.loads(command("recommend", "-C", workspace, *words, "--json").stdout)
    assert found["items"] == python["items"]
    with serving("fairsid", "serve", "-C", workspace) as client:
        answer = client.post("/recommend", json=request).json()
        assert list(answer) == [
            "items",
            "request_id",
            "model_version",
            "arm",
            "fallback",
            "unknown_items",
            "unknown_context",
            "unknown_attributes",
            "unknown_events",
            "now",
        ]
        assert ids(answer) == ids(python)
        assert client.post("/recommend", json={}).json()["fallback"] == "no_history"
        for field, value in {
            "k": 0,
            "history": "P0001",
            "usr_id": "x",
            "now": "soon",
            "context": {"position": 0},
        }.items():
            refusal = client.post("/recommend", json={field: value})
            assert (refusal.status_code, field in refusal.text) == (400, True)
    assert "P0001" not in "".join(capfd.readouterr())


def test_a_file_of_lists_has_every_outcome_s_probability(workspace, command, tmp_path):
    recommender = Recommender.load(workspace)
    [best] = recommender.recommend(USER, k=1).items
    command("recommend", "-C", workspace, "--user", USER, "--out", tmp_path / "one.parquet")
    for table in (
        pd.read_parquet(tmp_path / "one.parquet"),
        recommender.recommend_all().to_pandas(),
    ):
        first = table[table.user_id == USER].iloc[0]
        found = {"click": first.probability, "purchase": first.probability_purchase}
        assert found == pytest.approx(best.probabilities, rel=1e-3)


def test_the_bento_serves_without_the_workspace_and_holds_no_input(workspace, tmp_path, serving):
    home = shutil.copytree(workspace / "bentos" / "built", tmp_path / "home")
    names = {path.name for path in home.rglob("*")}
    assert "model.safetensors" in names
    assert not names & {".env", "events.csv", "params.yaml", "mlflow.db"}
    environment = os.environ | {"BENTOML_HOME": str(home)}
    with serving("bentoml", "serve", "fairsid:latest", env=environment, cwd=tmp_path) as client:
        answer = client.post("/recommend", json={"user_id": USER}).json()
    assert ids(answer) == ids(Recommender.load(workspace).recommend(USER).model_dump())


def test_the_report_opens_with_the_verdict_and_needs_no_network(workspace, command):
    summary = command("report", "-C", workspace).stdout
    page = (workspace / "reports" / "version-1.html").read_text()
    ndcg = json.loads((workspace / "metrics.json").read_text())["ndcg_at_10"]
    assert all(f"{ndcg:.4f}" in text for text in (summary, page))
    assert page.index("Approved") < page.index("Accuracy")
    assert not re.search(r'(src|href)="(?!#)', page)


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        (None, [], "bad.csv"),
        ("user_id,timestamp\nu,1700000000\n", [], "item"),
        ("user_id,item_id\nu,i\n", ["--set", "train.max_epoch=1"], '"train.max_epochs"'),
    ],
    ids=["missing file", "missing column", "misspelt setting"],
)
def test_a_mistake_exits_2_and_changes_nothing(workspace, tmp_path, command, text, words, message):
    events, before = tmp_path / "bad.csv", contents(workspace)
    if text:
        events.write_text(text)
    assert message in command("init", tmp_path / "new", "--events", events, *words, status=2).stderr
    assert not (tmp_path / "new").exists()
    run = command("run", "-C", workspace, "--set", f"data.events={events}", *words, status=2)
    assert message in run.stderr
    assert contents(workspace) == before


def test_a_second_run_at_the_same_time_is_refused(workspace, command):
    with locked(workspace):
        assert "Another run" in command("run", "-C", workspace, status=1).stderr


@pytest.mark.parametrize("name", ["dvc.yaml", "data/imported/crm.csv", "data/in-git.csv"])
def test_init_takes_over_no_file_of_the_user_s(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    if "git" in name:
        subprocess.run("git init -q && git add .", shell=True, cwd=tmp_path, check=True)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="Choose another folder"):
        create_workspace(tmp_path, {}, sample=True)
    assert contents(tmp_path) == before


def test_a_model_saved_from_python_has_a_report(recommender, tmp_path, command):
    recommender.save(tmp_path)
    report = json.loads(command("report", "-C", tmp_path, "--json").stdout)
    assert report["metrics"]["ndcg_at_10"] == recommender.bundle.audit["model"]["ndcg"]


def test_help_and_serving_import_nothing_heavy():
    def imported(module):
        code = f"import sys, {module}; print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert not imported("fairsid.cli.app") & {"torch", "numpy", "pydantic", "duckdb"}
    heavy = {"mlflow", "peft", "scipy.sparse", "pandas"}  # Numba asks SciPy for its version.
    assert not imported("fairsid.recommend.recommender") & heavy
    service = f"runpy; runpy.run_path({str(TEMPLATE / 'bentos' / 'service.py')!r})"
    assert not imported(service) & {"torch", "numba"}
    seeded = "fairsid.hardware\nwith fairsid.hardware.reproducible(0): pass\npass"
    assert "torch._inductor" not in imported(seeded)


def test_another_recommender_s_lists_get_the_same_audit(copy, shop, command, tmp_path):
    command("audit", "-C", copy, "--export-requests", tmp_path / "requests.csv")
    requests, events = pd.read_csv(tmp_path / "requests.csv"), shop["events"].to_pandas()
    # An oracle that names the next basket, each item twice, behind one unknown item.
    requests["timestamp"] = pd.to_datetime(requests.cutoff).dt.tz_localize(None)
    hits = requests.merge(events, on=["user_id", "timestamp"]).assign(rank=2)
    lists = pd.concat([hits, hits.assign(rank=3), requests.assign(item_id="gone", rank=1)])
    lists[["request_id", "item_id", "rank"]].to_csv(tmp_path / "lists.csv", sep=";", index=False)
    done = command("audit", "-C", copy, "--recommendations", tmp_path / "lists.csv", "--json")
    audit, metrics = (
        json.loads(done.stdout)["audit"],
        json.loads((copy / "metrics.json").read_text()),
    )
    assert audit["model"]["recall"] == pytest.approx(1)
    assert 1 / np.log2(3) <= audit["model"]["ndcg"] < 0.7
    assert audit["comparisons"][0]["rival_ndcg"] == pytest.approx(metrics["ndcg_at_10"], rel=0.2)
    assert "fairsid version 1" in (copy / "reports" / "lists-lists.html").read_text().lower()
