import json
import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Event

import pandas as pd
import pytest
import torch

from fairsid import Recommender
from fairsid.operations import items
from fairsid.registry.registry import open_registry
from fairsid.release.package import package
from fairsid.workspace.workspace import Workspace

USER, ALL = "U0007", [f"P{number:04d}" for number in range(30)]
MARKUP = '<img src=x onerror="document.title=1">'
ROWS = """[...document.querySelectorAll("#rows section")].map((row) => [
  row.querySelector("h2").textContent,
  [...row.querySelectorAll("li")].map(
    (item) => [item.querySelector("strong").textContent, item.querySelector(".reason")?.textContent]
  ),
])"""


def ids(answer):
    return [item["item_id"] for item in answer["items"]]


@pytest.fixture(scope="module")
def service(second_night, tmp_path_factory, serving):
    folder = shutil.copytree(
        second_night, tmp_path_factory.mktemp("served") / "shop", symlinks=True
    )
    words = "fairsid", "serve", "-C", folder, "--exposure-log", folder / "served"
    with (
        (folder / "log").open("w") as log,
        serving(
            *words, stdout=log, stderr=log, env=os.environ | {"FAIRSID_TOKEN": "s3cret"}
        ) as client,
    ):
        assert client.post("/recommend", json={}).status_code == 401
        client.headers["authorization"] = "Bearer s3cret"
        yield folder, client


def test_http_takes_the_command_line_s_filters_and_logs_what_it_serves(service, command):
    folder, client = service
    where = {"brand": ["Eskel", "Brisko"], "price": {"max": 30}}
    request = {"user_id": USER, "history": ["P0011"], "where": where, "titles": True}
    answer = client.post("/recommend", json=request).json()
    words = "--where=brand=Eskel", "--where=brand=Brisko", "--where=price<=30", "--titles", "--json"
    printed = command("recommend", "-C", folder, "--user", USER, "--history", "P0011", *words)
    assert ids(answer) == ids(json.loads(printed.stdout))
    assert {item["title"].split()[0] for item in answer["items"]} <= {"Eskel", "Brisko"}
    both = client.post("/recommend_batch", json={"requests": [request, {}]}).json()["answers"]
    assert (ids(both[0]), both[1]["fallback"]) == (ids(answer), "no_history")
    similar = json.loads(command("similar", "P0001", "-C", folder, "--json").stdout)
    assert ids(client.post("/similar", json={"item_id": "P0001"}).json()) == ids(similar)

    [file] = (folder / "served").iterdir()
    rows = pd.read_json(file, lines=True, dtype={"request_id": str})
    rows = rows[rows.request_id == answer["request_id"]]
    assert (rows.item_id.tolist(), rows.position.tolist()) == (ids(answer), list(range(1, 11)))
    assert (set(rows.user_id), set(rows.model_version)) == ({USER}, {2})
    metrics, info = client.get("/metrics").text, client.get("/info").json()
    for line in (
        'fairsid_answers_total{fallback="no_history",version="2"} 1.0',
        'fairsid_exposure_total{group="1"}',
        "fairsid_model_version 2.0",
        "fairsid_snapshot_age_seconds",
        'fairsid_request_seconds_count{endpoint="/recommend",status="200"}',
    ):
        assert line in metrics
    assert (info["model_version"], info["problems"]) == (2, {})
    assert f"Serving version 2 on {info['device']}" in (log := (folder / "log").read_text())
    assert not any(secret in log for secret in ("P0011", USER, "s3cret"))
    assert "http" not in client.get("/").text


def test_http_has_python_s_carts_rules_and_reranking_and_follows_a_named_row(
    service, configure, until
):
    folder, client = service
    recommender, who = Recommender.load(folder), {"user_id": USER, "now": "2026-01-01"}
    rules = {
        "max_per": {"brand": 2},
        "variety": 0.5,
        "value": "price",
        "explain": True,
        "offset": 2,
    }
    for path, fields in {
        "recommend": {"basket": ["P0001"]},
        "rerank": {"items": ["x", *ALL]},
    }.items():
        found = client.post(f"/{path}", json=who | rules | fields).json()
        assert ids(found) == ids(getattr(recommender, path)(**who, **rules, **fields).model_dump())
        assert found["items"][0]["because"]["reason"]
    for path, body, name in [
        ("/rerank", {"items": ALL * 40}, "items"),
        ("/recommend", {"offset": 1001}, "offset"),
        ("/recommend", {"row": "home"}, "row"),
        ("/recommend_batch", {"requests": [{"offset": 1000}] * 10}, "offset"),
    ]:
        refusal = client.post(path, json=body)
        assert (refusal.status_code, name in refusal.text) == (400, True)
    for length in (3, 5):
        configure(folder, rows={"home": {"k": length}})
        until(
            lambda k=length: (
                len(client.post("/recommend", json={"row": "home"}).json().get("items", "")) == k
            )
        )
    assert len(ids(client.post("/recommend", json={"row": "home", "k": 10}).json())) == 10


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_shows_rows_with_titles_and_reasons_in_a_browser(
    service, browser, configure, until
):
    folder, client = service
    recommender, stranger = Recommender.load(folder), {"authorization": ""}
    configure(folder, rows={MARKUP: {"k": 2}})
    until(lambda: client.post("/browse", json={}).json()["rows"] == [MARKUP])
    assert client.post("/browse", json={}, headers=stranger).status_code == 401
    assert client.post("/rerank", json={"items": []}, headers=stranger).status_code == 401

    def rows():
        return dict(browser.read(ROWS))

    browser.call("Page.navigate", url=str(client.base_url))
    until(lambda: "needs its token" in browser.read("document.body?.innerText ?? ''"))
    assert not re.search(r"U\d{4}", browser.read("document.body.innerHTML"))
    browser.type("#token", "s3cret")
    until(lambda: "For a newcomer" in rows())
    browser.type("#user", USER)
    until(lambda: "Buy it again" in rows())
    browser.type("#search", title := recommender.title("P0001"))
    until(lambda: browser.read("document.querySelector('#found').innerText") == title)
    browser.read("document.querySelector('#found button').click()")
    shown = until(lambda: "Bought together" in rows() and rows())
    for heading, answer in {
        "For you": recommender.recommend(USER, titles=True),
        "Buy it again": recommender.recommend(USER, titles=True, only_seen=True),
        "Bought together": recommender.recommend(USER, titles=True, basket=["P0001"]),
        "Similar items": recommender.similar("P0001", titles=True),
    }.items():
        assert [name for name, _ in shown[heading]] == [item.title for item in answer.items]
        assert all(reason for _, reason in shown[heading]) == (heading != "Similar items")
    assert len(shown[f"Your row “{MARKUP}”"]) == 2
    assert browser.read("[document.title, document.querySelectorAll('main img').length]") == [
        "fairsid",
        0,
    ]
    assert browser.read("document.documentElement.scrollWidth <= innerWidth")
    loaded = browser.read("performance.getEntriesByType('resource').map((its) => its.name)")
    assert {name.split("/")[2] for name in loaded} == {client.base_url.netloc.decode()}


def test_a_huge_filter_gets_a_small_error_and_stalled_headers_a_closed_connection(service):
    _, client = service
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30) as stalled:
        stalled.sendall(b"POST /recommend HTTP/1.1\r\nHost: loc")
        refusal = client.post("/recommend", json={"where": dict.fromkeys(map(str, range(250_000)))})
        assert (refusal.status_code, len(refusal.text) < 500, "where" in refusal.text) == (
            400,
            True,
            True,
        )
        assert stalled.recv(1) == b""


def test_changes_under_load_fail_no_request_and_mix_no_versions(service, until):
    folder, client = service
    workspace, stop = Workspace.open(folder), Event()
    users = [f"U00{number:02d}" for number in range(15)]
    wanted = {
        (version, user): ids(recommender.recommend(user, k=11).model_dump())
        for version in (1, 2)
        for recommender in [Recommender.load(folder, version)]
        for user in users
    }
    recalled = wanted[2, USER][0]

    def ask(user):
        versions = set()
        while not stop.is_set():
            if user is None:
                refusal = client.post("/recommend", json={"where": {"secret": 1}})
                assert (refusal.status_code, "where.secret" in refusal.text) == (400, True)
                continue
            answer = client.post("/recommend", json={"user_id": user}).raise_for_status().json()
            expected = wanted[answer["model_version"], user]
            assert ids(answer) in (expected[:10], [i for i in expected if i != recalled][:10])
            versions.add(answer["model_version"])
        return versions

    def wait_for(**facts):
        until(lambda: facts.items() <= client.get("/info").json().items())

    with ThreadPoolExecutor(16) as pool:
        asking = [pool.submit(ask, user) for user in (*users, None)]
        try:
            with open_registry(workspace.store, workspace.settings.registry) as registry:
                registry.roll_back()
                wait_for(model_version=1)
                items.hide_items(workspace, [recalled])
                wait_for(hidden_items=1)
                registry.promote(2)
                wait_for(model_version=2)
            assert recalled not in ids(client.post("/recommend", json={"user_id": USER}).json())
        finally:
            stop.set()
    assert [future.result() for future in asking] == [{1, 2}] * 15 + [set()]


def test_schemathesis_finds_no_server_error(service, tmp_path):
    """The last to use this service, since the events that it posts change the lists."""
    _, client = service
    schema = client.get("/docs.json").json()
    for path in ("/recommend", "/recommend_batch", "/similar", "/rerank", "/browse", "/events"):
        body = schema["paths"][path]["post"]["requestBody"]["content"]["application/json"]
        kind = schema["components"]["schemas"][body["schema"]["$ref"].rpartition("/")[2]]
        assert client.post(path, json=kind["example"]).is_success
    program = os.path.join(os.path.dirname(sys.executable), "schemathesis")  # noqa: PTH118, PTH120
    options = (
        "--checks=not_a_server_error,response_schema_conformance",
        "--max-examples=60",
        "--seed=0",
    )
    line = [program, "run", f"{client.base_url}/docs.json", f"--url={client.base_url}", *options]
    done = subprocess.run(
        [*line, "--header=Authorization: Bearer s3cret"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_a_bento_does_not_start_without_its_gpu_or_in_a_container_without_a_token(
    folder, configure, command
):
    configure(folder, serve__device="cuda", serve__include_users=False)
    label = package(Workspace.open(folder)).partition(":")[2]
    bento = folder / "bentos" / "built" / "bentos" / "fairsid" / label
    assert "gpu: 1" in (bento / "bento.yaml").read_text()
    assert len(Recommender.load(bento / "src").snapshot.user_ids) == 0
    container = {"BENTOML_CONTAINERIZED": "true", "FAIRSID_DEVICE": "cpu"}
    for env, message in (({}, "finds no GPU"), (container, "needs a token")):
        line = [sys.executable, "-m", "bentoml", "serve", bento, "--host=127.0.0.1", "--port=0"]
        env = os.environ | env | {"BENTOML_HOME": str(folder / "bentos" / "built")}
        done = subprocess.run(line, env=env, capture_output=True, text=True, timeout=90)
        assert (done.returncode, message in done.stderr) == (1, True)
    assert "FAIRSID_TOKEN" in command("serve", "-C", folder, "--host=0.0.0.0", status=2).stderr


def test_an_exported_bento_serves_in_its_own_environment_and_replicas_drop_a_hidden_item(
    folder, tmp_path, s3, serving, command, configure, until
):
    configure(folder, serve__snapshots="s3://shop/snapshots?region=us-east-1", serve__device="cpu")
    command("items", "show", "--all", "-C", folder, env=s3)  # It sends the snapshot too.
    tag, archive = package(Workspace.open(folder)), tmp_path / "shop.bento"
    built = os.environ | {"BENTOML_HOME": str(folder / "bentos" / "built")}
    subprocess.run([sys.executable, "-m", "bentoml", "export", tag, archive], env=built, check=True)
    shutil.unpack_archive(archive, unpacked := tmp_path / "unpacked", "xztar")
    names = {path.name for path in unpacked.rglob("*")}
    assert not names & {".env", "events-1.csv", "events.parquet", "params.yaml", "mlflow.db"}

    python, env = tmp_path / "env" / "bin" / "python", s3 | {"BENTOML_HOME": str(tmp_path / "home")}
    env.pop("PYTHONPATH", None)
    requirements = unpacked / "env" / "python" / "requirements.txt"
    wanted = requirements.read_text()
    assert re.search(r"(?m)^torch==[\d.]+\+cpu", wanted)
    # Where this environment could not get the CPU build, the Bento's cannot either.
    if torch.version.cuda:
        wanted = wanted.replace("+cpu", "")
    requirements.write_text(re.sub(r"(?m)^--find-links.*/cpu/.*", "", wanted))
    install = Path(__file__).parents[2] / "scripts" / "install"
    for line in (
        [sys.executable, "-m", "venv", tmp_path / "env"],
        [install, tmp_path / "env", "-r", requirements],
        [python, "-m", "bentoml", "import", archive],
    ):
        subprocess.run(line, env=env | {"PIP_COMPILE": "false"}, check=True)
    assert torch.version.cuda or not list(tmp_path.glob("env/lib/*/site-packages/nvidia"))
    # What the image's build does, so that a start has nothing to compile.
    [source] = tmp_path.glob("home/bentos/*/v*/src")
    assert "serving.precompile" in (unpacked / "env" / "docker" / "Dockerfile").read_text()
    precompile = [python, "-m", "fairsid.serving.precompile", "."]
    subprocess.run(precompile, cwd=source, env=env, check=True)
    compiled = set(source.rglob("*.nbc"))
    printed = ids(json.loads(command("recommend", "-C", folder, "--user", USER, "--json").stdout))
    with ExitStack() as stack:
        start = serving("bentoml", "serve", tag, python=python, env=env, cwd=tmp_path)
        again = serving("bentoml", "serve", tag, python=python, env=env, cwd=tmp_path)
        replicas = [stack.enter_context(its) for its in (start, again)]

        def answers():
            return [ids(its.post("/recommend", json={"user_id": USER}).json()) for its in replicas]

        assert answers() == [printed] * 2
        assert set(source.rglob("*.nbc")) == compiled != set()
        command("items", "hide", printed[0], "-C", folder, env=s3)
        until(lambda: [its[:9] for its in answers()] == [printed[1:]] * 2, 10)


def test_published_rows_reach_a_bento_that_is_running_and_the_next_one(
    folder, tmp_path, serving, command, configure, until
):
    configure(folder, serve__snapshots=str(tmp_path / "sent"))
    command("items", "show", "--all", "-C", folder)  # It sends the snapshot too.
    tag, home = package(Workspace.open(folder)), folder / "bentos" / "built"
    env = os.environ | {"BENTOML_HOME": str(home)}
    with serving("bentoml", "serve", tag, env=env, cwd=tmp_path) as replica:
        configure(folder, rows={"home": {"where": {"colour": "red"}}})
        assert (
            "rows.home.where.colour" in command("rows", "--publish", "-C", folder, status=2).stderr
        )
        assert replica.post("/recommend", json={"row": "home"}).status_code == 400
        configure(folder, rows={"home": {"k": 2}})
        command("rows", "--publish", "-C", folder)
        until(lambda: replica.post("/recommend", json={"row": "home"}).is_success)
    latest = home / "bentos" / "fairsid" / (home / "bentos" / "fairsid" / "latest").read_text()
    assert len(Recommender.load(latest / "src").recommend(row="home").items) == 2
