"""Shards on a Dask cluster on loopback."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pandas as pd
import pytest
import torch
from transformers import AutoTokenizer, BertConfig, BertModel

from fairsid.flow.create import create_workspace
from fairsid.hardware import CPU
from fairsid.stages import run_stage
from fairsid.tokenizer.embed import embed_items
from fairsid.tokenizer.text import LATIN
from fairsid.tokenizer.vectors import ItemVectors
from fairsid.workspace.workspace import Workspace

distributed = pytest.importorskip("distributed", reason="needs fairsid[dask]")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, serving):
    """A client, the workers' processes by name, Prefect's API, and the commands' environment."""
    home = tmp_path_factory.mktemp("cluster")
    env = os.environ | {"OMP_NUM_THREADS": "1", "PREFECT_HOME": str(home / "prefect")}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    server = "prefect", "server", "start", "--host=127.0.0.1", "--no-ui"
    with ExitStack() as stack:
        api = stack.enter_context(serving(*server, ready="/api/health", env=env))
        scheduler = distributed.LocalCluster(n_workers=0, protocol="tcp", **loopback)
        client = stack.enter_context(distributed.Client(stack.enter_context(scheduler)))
        line = [sys.executable, "-m", "dask", "worker", client.scheduler.address, "--nthreads=1"]
        line += ["--host=127.0.0.1", "--no-nanny", "--dashboard-address=127.0.0.1:0"]
        workers = {}
        for name in ("first", "second"):
            worker = subprocess.Popen([*line, f"--name={name}"], env=env, cwd=home)
            stack.callback(stack.enter_context(worker).kill)
            workers[name] = worker
        client.wait_for_workers(2, 60)
        yield client, workers, api, env | {"PREFECT_API_URL": f"{api.base_url}/api"}


@pytest.mark.usefixtures("one_thread")
def test_text_is_encoded_as_in_one_process(cluster, tmp_path, command, until):
    client, _, api, env = cluster
    shop, encoder = tmp_path / "shop", tmp_path / "encoder"
    AutoTokenizer.from_pretrained(LATIN).save_pretrained(encoder)
    shape = {"hidden_size": 12, "intermediate_size": 8, "num_hidden_layers": 1}
    BertModel(BertConfig(**shape)).save_pretrained(encoder)
    settings = {"launch.cluster": client.scheduler.address, "embed.model": str(encoder)}
    create_workspace(shop, settings, sample=True)
    run_stage(workspace := Workspace.open(shop), "validate")
    assert "Sending 2 shards" in command("stage", "embed", "-C", shop, env=env).stdout
    alone = embed_items(workspace.dataset, workspace.settings.embed, tmp_path / "cache", CPU)
    found = ItemVectors.load(workspace.vectors)
    assert found.space == alone.space
    torch.testing.assert_close(found.values, alone.values)
    done = {"task_runs": {"state": {"type": {"any_": ["COMPLETED"]}}, "name": {"like_": "encoder"}}}
    until(lambda: api.post("/api/task_runs/count", json=done).json() == 2)


def test_lists_are_one_process_s_though_a_worker_is_killed(
    cluster, folder, tmp_path, command, configure, until
):
    client, workers, _, env = cluster
    address, files = client.scheduler.address, [tmp_path / f"{n}.parquet" for n in range(2)]
    words = "recommend", "-C", folder, "--all-users", "-k", 900, "--now", "2030-01-01"
    command(*words, "--out", files[0], env=env)

    def at_work():
        names = {its: facts["name"] for its, facts in client.scheduler_info()["workers"].items()}
        busy = (its for its, keys in client.processing().items() if "_run" in str(keys))
        return next((names[its] for its in busy), None)

    with ThreadPoolExecutor() as pool:
        run = pool.submit(command, *words, "--out", files[1], "--cluster", address, env=env)
        workers[until(at_work, 90)].kill()
        run.result()
    assert len(client.scheduler_info()["workers"]) == 1
    pd.testing.assert_frame_equal(*map(pd.read_parquet, files))

    configure(folder, launch__cluster=address)
    (folder / "score.py").write_text("from flows.scoring import scoring; scoring('.', k=300)")
    assert "Sending 2 shards" in command(module="score", cwd=folder, env=env).stderr
    lists = pd.read_parquet(folder / "reports" / "lists.parquet")
    assert lists.user_id.unique().tolist() == pd.read_parquet(files[0]).user_id.unique().tolist()
