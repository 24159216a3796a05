"""Team set-ups, by configuration alone."""

import json
import os
import shutil
import subprocess
import sys
import time

import pandas as pd
import pytest
from mlflow import MlflowClient

from fairsid import Recommender
from fairsid.workspace.template import STAGES


def clone(folder, target):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["add", "."], ["commit", "-qm", "Start"], ["clone", "-q", ".", target]):
        subprocess.run(["git", *identity, *words], cwd=folder, check=True)
    return target


def start(api, flow, **parameters):
    deployment = api.get(f"/api/deployments/name/fairsid-{flow}/moved-shop").json()
    body = {"parameters": parameters}
    for _ in range(50):
        answer = api.post(f"/api/deployments/{deployment['id']}/create_flow_run", json=body)
        if answer.status_code != 503:  # Its SQLite is busy. Prefect's own client tries again too.
            break
        time.sleep(0.2)
    return answer.raise_for_status().json()["id"]


def ending(api, run):
    state = api.get(f"/api/flow_runs/{run}").json()["state_type"]
    return state if state in ("COMPLETED", "FAILED", "CRASHED") else None


def listed(api, kind, run):
    key = "flow_runs" if kind == "task_runs" else kind
    field = "id" if kind == "task_runs" else "flow_run_id"
    return api.post(f"/api/{kind}/filter", json={key: {field: {"any_": [run]}}}).json()


def task_names(api, run):
    return {its["name"].rpartition("-")[0] for its in listed(api, "task_runs", run)}


def messages(api, run):
    return [its["message"] for its in listed(api, "logs", run)]


def test_a_worker_runs_the_deployed_flows(folder, tmp_path, serving, command, until):
    env = os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}
    words = "prefect", "server", "start", "--host=127.0.0.1", "--no-ui"
    with serving(*words, ready="/api/health", env=env) as api:
        env["PREFECT_API_URL"] = f"{api.base_url}/api"
        command("work-pool", "create", "nights", "--type=process", module="prefect", env=env)
        command("schedule", "-C", folder, "--cron", "0 3 29 2 *", "--work-pool", "nights", env=env)
        training = api.get("/api/deployments/name/fairsid-training/moved-shop").json()
        assert training["schedules"][0]["schedule"]["cron"] == "0 3 29 2 *"
        line = [sys.executable, "-m", "prefect", "worker", "start", "--pool=nights"]
        worker = subprocess.Popen(
            line, env=env | {"PREFECT_WORKER_QUERY_SECONDS": "1"}, cwd=tmp_path
        )
        try:
            run = start(api, "training")
            assert until(lambda: ending(api, run), 300) == "COMPLETED"
            # The server records tasks and logs in the background, after the flow's own end.
            wanted = {"take_in", "pin_parent", *STAGES, "register", "gate", "promote"}
            until(lambda: wanted <= task_names(api, run), 60)
            until(lambda: "train: up to date" in messages(api, run), 60)
            [summary] = listed(api, "artifacts", run)
            assert "best sellers" in summary["data"]

            (folder / "exports" / "events-1.csv").unlink()
            run = start(api, "refresh")
            assert until(lambda: ending(api, run), 120) == "FAILED"
            latest = "/api/artifacts/fairsid-failure/latest"
            failure = until(lambda: api.get(latest).json().get("data"))
            assert "--accept-input" in failure
        finally:
            worker.kill()
            worker.wait(60)


def test_schedule_serves_the_flows_on_a_server_of_its_own(folder, serving, until):
    words = "fairsid", "schedule", "-C", folder, "--cron", "0 3 29 2 *"
    ready = "/api/deployments/name/fairsid-scoring/moved-shop"
    with serving(
        *words, ready=ready, env=os.environ | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    ) as api:
        run = start(api, "scoring", k=2)
        assert until(lambda: ending(api, run), 120) == "COMPLETED"
    lists = pd.read_parquet(folder / "reports" / "lists.parquet")
    assert len(lists) == 2 * len(Recommender.load(folder).snapshot.user_ids)


def test_a_clone_gets_data_from_s3_and_models_from_an_mlflow_server(
    folder, tmp_path, s3, serving, command, configure
):
    pytest.importorskip("flask", reason="needs MLflow's server")
    stores = (
        f"--backend-store-uri=sqlite:///{tmp_path}/mlflow.db",
        f"--artifacts-destination={tmp_path}/files",
    )
    env = os.environ | {
        "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",  # noqa: PTH120
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    words = "mlflow", "server", "--host=127.0.0.1", "--workers=1", *stores
    with serving(*words, ready="/health", cwd=tmp_path, env=env) as server:
        configure(folder, registry__uri=(uri := str(server.base_url)))
        assert "registry.uri" in command("models", "list", "-C", folder, status=1).stderr
        shutil.rmtree(folder / "registry")
        command("run", "-C", folder)
        alias = MlflowClient(uri, uri).get_model_version_by_alias("fairsid", "champion")
        assert alias.version == "1"

        command("remote", "add", "--default", "team", "s3://shop/dvc", module="dvc", cwd=folder)
        command("push", module="dvc", cwd=folder, env=s3)
        other = clone(folder, tmp_path / "a clone")
        command("pull", module="dvc", cwd=other, env=s3)
        [entry] = json.loads(command("models", "list", "-C", other, "--json").stdout)
        assert (entry["version"], entry["champion"]) == (1, True)
        run = command("run", "-C", other)
        assert ("done in" in run.stderr, "champion already" in run.stdout) == (False, True)

        command("run", "-C", other, "--set", "debias.strength=5", status=3)
        assert len(list(tmp_path.glob("files/**/bundle/model.safetensors"))) == 2
        command("models", "delete", 2, "-C", other)
        assert len(list(tmp_path.glob("files/**/bundle/model.safetensors"))) == 1
    ours, theirs = (Recommender.load(its).recommend("U0007").items for its in (folder, other))
    assert ours == theirs
