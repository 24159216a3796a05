"""A workspace after one night and after two, made by the real commands, and real servers."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from itertools import count

import httpx
import pytest
import torch


@pytest.fixture(scope="session")
def log(shop):
    return shop["events"].to_pandas()


@pytest.fixture(scope="session")
def first_night(tmp_path_factory, log, items_with_vectors, quick, command):
    """Its exports have grown since it ran."""
    folder = tmp_path_factory.mktemp("first") / "my shop"
    (exports := folder / "exports").mkdir(parents=True)
    log[:-700].to_csv(exports / "events-1.csv", index=False)
    items_with_vectors.to_pandas().to_parquet(exports / "items.parquet")
    settings = quick | {"retrain.last_pass_epochs": 1, "gate.margin": 0.2}
    files = "--events", "exports/events-*.csv", "--items", "exports/items.parquet"
    command(
        "init", *files, *(f"--set={key}={value}" for key, value in settings.items()), cwd=folder
    )
    (folder / ".env").write_text("SECRET=1")
    command("run", "-C", folder)
    log[-700:].to_csv(exports / "events-2.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def second_night(tmp_path_factory, first_night, command):
    folder = shutil.copytree(
        first_night, tmp_path_factory.mktemp("second") / "my shop", symlinks=True
    )
    assert "Going on from version 1" in command("run", "-C", folder).stderr
    return folder


@pytest.fixture
def folder(second_night, tmp_path):
    return shutil.copytree(second_night, tmp_path / "moved shop", symlinks=True)


@pytest.fixture
def one_thread():
    """As the processes have that this one is compared with."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def until():
    def until(condition, seconds=20):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        return result

    return until


@pytest.fixture(scope="session")
def configure():
    def configure(folder, **changes):
        from fairsid.workspace.params import read_params

        dotted = {name.replace("__", "."): value for name, value in changes.items()}
        (folder / "params.yaml").write_text(read_params(folder, dotted)[1])

    return configure


class Browser:
    """A tab of Chromium, driven by its DevTools protocol over a pipe."""

    def __init__(self, process):
        self.process, self.session, self.numbers = process, {}, count()
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)

    def call(self, method, **params):
        message = {"id": next(self.numbers), "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while True:
            letters = iter(lambda: self.process.stdout.read(1).strip(b"\0"), b"")
            if (reply := json.loads(b"".join(letters))).get("id") == message["id"]:
                return reply["result"]

    def read(self, script):
        return self.call("Runtime.evaluate", expression=script, returnByValue=True)["result"].get(
            "value"
        )

    def type(self, selector, text):
        self.read(f"document.querySelector('{selector}').focus()")
        self.call("Input.insertText", text=text)
        self.call(
            "Input.dispatchKeyEvent",
            type="keyDown",
            key="Enter",
            text="\r",
            windowsVirtualKeyCode=13,
        )


@pytest.fixture
def browser(tmp_path):
    """As narrow as a phone."""
    quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
    quiet += " --disable-component-update --disable-sync --no-proxy-server"
    line = f'exec chromium --headless --no-sandbox {quiet} --remote-debugging-pipe "$0" 3<&0 4>&1'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["sh", "-c", line, f"--user-data-dir={tmp_path}"], **pipes) as process:
        try:
            tab = Browser(process)
            tab.call(
                "Emulation.setDeviceMetricsOverride",
                width=375,
                height=800,
                deviceScaleFactor=1,
                mobile=False,
            )
            yield tab
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def s3(tmp_path_factory, until):
    """The environment for an S3 server on loopback, which has the bucket `shop`."""
    if not shutil.which("weed"):
        pytest.skip("needs seaweedfs")
    home, keys = tmp_path_factory.mktemp("s3"), {"accessKey": "test", "secretKey": "test"}
    identity = {
        "name": "test",
        "credentials": [keys],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (home / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in names]
    ports = {name: its.getsockname()[1] for name, its in zip(names, sockets, strict=True)}
    for its in sockets:
        its.close()
    options = ports | {"dir": home, "s3.config": home / "s3.json", "s3.port.iceberg": 0}
    options |= {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.ip.bind": "127.0.0.1"}
    options |= {"master.telemetry": "false", "master.volumeSizeLimitMB": 64, "volume.max": 32}
    line = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    server = subprocess.Popen(line, cwd=home, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(endpoint, trust_env=False)

    try:
        until(answers, 90)
        from s3fs import S3FileSystem

        S3FileSystem(key="test", secret="test", endpoint_url=endpoint).mkdir("shop")
        yield os.environ | {
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": endpoint,
        }
    finally:
        server.kill()
        server.wait()
