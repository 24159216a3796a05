"""Posted events and A/B tests, through the real service, real kills and a real Valkey."""

import json
import os
import runpy
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import redis

from fairsid import Recommender
from fairsid.live.stores import open_store

USER = "U0007"
CONTRACT = runpy.run_path(Path(__file__).parents[1] / "live" / "test_stores.py")


def ids(client, **request):
    # A new connection each time, so that any worker may answer.
    answer = client.post("/recommend", json=request, headers={"connection": "close"})
    return [item["item_id"] for item in answer.raise_for_status().json()["items"]]


def post(client, *events):
    return client.post("/events", json={"events": events})


@pytest.fixture
def valkey(tmp_path, until):
    if not (program := shutil.which("valkey-server") or shutil.which("redis-server")):
        pytest.skip("needs Valkey or Redis")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always"
    server = SimpleNamespace(address=f"redis://127.0.0.1:{port}/0")

    def answers():
        with suppress(redis.RedisError), redis.Redis.from_url(server.address) as client:
            return client.ping()

    def start():
        line = [program, *options.split()]
        server.process = subprocess.Popen(line, cwd=tmp_path, stdout=subprocess.DEVNULL)
        until(answers)

    def kill():
        server.process.kill()
        server.process.wait()

    server.start, server.kill = start, kill
    start()
    yield server
    kill()


@pytest.mark.parametrize("name", [name for name in CONTRACT if name.startswith("test_")])
def test_valkey_keeps_the_contract(name, valkey, tmp_path):
    test = CONTRACT[name]
    test(*(valkey.address, tmp_path)[: test.__code__.co_argcount])


def test_lists_outlast_valkey_and_its_events_outlast_a_kill(folder, valkey, serving, until):
    environment = os.environ | {"FAIRSID_EVENTS": valkey.address}
    with serving("fairsid", "serve", "-C", folder, env=environment) as client:
        first, second = ids(client, user_id=USER)[:2]
        assert post(client, {"user_id": USER, "item_id": first}).json()["accepted"] == 1
        assert first not in ids(client, user_id=USER)
        valkey.kill()
        assert post(client, {"user_id": USER, "item_id": second}).status_code == 503
        assert first not in ids(client, user_id=USER)
        until(lambda: "fairsid_event_store_up 0.0" in client.get("/metrics").text)
        assert 'fairsid_events_total{status="503"} 1.0' in client.get("/metrics").text
        valkey.start()
        until(lambda: "fairsid_event_store_up 1.0" in client.get("/metrics").text)
        assert post(client, {"user_id": USER, "item_id": second}).is_success
        assert not {first, second} & set(ids(client, user_id=USER))
    assert [e.item_id for page in open_store(valkey.address).read() for e in page] == [
        first,
        second,
    ]


def test_two_workers_share_events_and_arms_and_a_kill_loses_nothing(
    folder, serving, command, configure
):
    configure(folder, serve__workers=2, serve__events_per_second=100)
    with serving("fairsid", "serve", "-C", folder, "--arms", "1=50,2=50") as client:
        clicks, versions = {"A": 0, "B": 0}, set()
        for user in (f"visitor-{n}" for n in range(30)):
            answer = client.post("/recommend", json={"session_id": user}).json()
            similar = client.post("/similar", json={"session_id": user, "item_id": "P0001"}).json()
            versions |= {(its["arm"], its["model_version"]) for its in (answer, similar)}
            time.sleep(0.002)
            event = {
                "session_id": user,
                "item_id": answer["items"][0]["item_id"],
                "event": "purchase",
            }
            assert post(client, event | {"price": 4, "quantity": 2}).is_success
            assert event["item_id"] not in ids(client, session_id=user)
            clicks[answer["arm"]] += 1
        assert versions == {("A", 1), ("B", 2)}

        plain = {"user_id": "flood", "item_id": "P0001", "event": "impression"}
        for bad in ({"item_id": "P0001"}, plain | {"timestamp": time.time() + 3600}):
            assert post(client, bad).status_code == 400
        assert post(client, *[plain] * 1001).status_code == 400
        assert client.post("/events", content=json.dumps({"events": [plain]})).status_code == 415
        assert 429 in [post(client, *[plain] * 1000).status_code for _ in range(3)]
        [server] = [
            p for p in psutil.Process().children() if f"{client.base_url.port}" in p.cmdline()
        ]
        for process in (*server.children(recursive=True), server):
            process.kill()

    readout = json.loads(command("experiment", "-C", folder, "--json").stdout)
    assert {arm["arm"]: arm["users"] for arm in readout["arms"]} == clicks
    for arm in readout["arms"]:
        assert [its["value"] for its in arm["per_user"].values()] == [1, 1, 8]
    assert "too early" in Path(readout["page"]).read_text()
    command("refresh", "-C", folder)
    assert Recommender.load(folder).history("visitor-29") == [event["item_id"]]
    command("users", "forget", "visitor-29", "-C", folder)
    files = (path for path in folder.rglob("*") if path.is_file())
    assert not [path for path in files if b"visitor-29" in path.read_bytes()]


def test_try_compares_settings_and_changes_nothing(first_night, tmp_path, command):
    folder = shutil.copytree(first_night, tmp_path / "my shop", symlinks=True)
    kept = [folder / name for name in ("params.yaml", "dvc.lock", "registry/champion")]
    before = [path.read_bytes() for path in kept]
    done = command("try", "-C", folder, "--set", "debias.strength=0,3", "--json")
    plain, corrected = json.loads(done.stdout)
    assert (plain["settings"], corrected["name"]) == ({"debias.strength": 0}, "trial-2")
    assert plain["figures"]["ndcg"] > corrected["figures"]["ndcg"]
    listed = command("exp", "list", module="dvc", cwd=folder / ".fairsid" / "trials").stdout
    assert all(name in listed for name in ("trial-1", "trial-2"))
    assert [path.read_bytes() for path in kept] == before
