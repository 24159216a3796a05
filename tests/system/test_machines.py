"""Training on two hosts: network namespaces that the test makes, joined by one cable."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch

from fairsid.stages import run_stage
from fairsid.tensor_files import load_tensors
from fairsid.workspace.workspace import Workspace

ADDRESSES = "192.0.2.1", "192.0.2.2"


def ip(*words):
    subprocess.run(["ip", *words], check=True)


@pytest.fixture
def hosts():
    """Their names. They reach nothing but each other."""
    names = [f"fairsid-{os.getpid()}-{number}" for number in (1, 2)]
    with ExitStack() as stack:
        for name in names:
            if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", name]).returncode:
                pytest.skip("needs root and iproute2")
            stack.callback(ip, "netns", "delete", name)
        ip(
            "-n",
            names[0],
            "link",
            "add",
            "cable",
            "type",
            "veth",
            "peer",
            "cable",
            "netns",
            names[1],
        )
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", "cable")
            for link in ("lo", "cable"):
                ip("-n", name, "link", "set", link, "up")
        yield names


def start(host, folder, *words):
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    line = ["ip", "netns", "exec", host, "timeout", "400", *words]
    return subprocess.Popen(line, cwd=folder, env=env, **output)


def endings(*runs):
    """Each one's exit status and output."""
    said = [run.communicate()[0] for run in runs]
    assert not any("Traceback" in text or "Warning" in text for text in said), "".join(said)
    return [(run.returncode, text) for run, text in zip(runs, said, strict=True)]


@pytest.mark.usefixtures("one_thread")
def test_two_hosts_train_one_process_s_model_and_refuse_unlike_inputs(
    hosts, first_night, tmp_path, configure
):
    first, alone = (shutil.copytree(first_night, tmp_path / its, symlinks=True) for its in "ab")
    meeting = {"launch__machines": 2, "launch__rendezvous": f"{ADDRESSES[0]}:29400"}
    configure(first, train__max_epochs=2, **meeting)
    waiting = start(hosts[0], first, "dvc", "repro", "finetune")
    assert any("Waiting for 2 machines" in line for line in waiting.stdout)
    left_out = shutil.ignore_patterns(".fairsid", "tmp", "registry", "built")
    second = shutil.copytree(first, tmp_path / "copy", ignore=left_out)
    for status, text in endings(waiting, start(hosts[1], second, "dvc", "repro", "finetune")):
        assert (status, text.count("Training in 2 processes")) == (0, 2), text

    # Two pieces of a step draw the random numbers that two processes do.
    configure(alone, train__max_epochs=2, train__accumulation=2)
    for stage in ("train", "finetune"):
        run_stage(Workspace.open(alone), stage)
        one, two, expected = (
            load_tensors(folder / "artifacts" / stage / "model.safetensors")[0]
            for folder in (first, second, alone)
        )
        torch.testing.assert_close(one, two, rtol=0, atol=0)
        torch.testing.assert_close(one, expected, rtol=0, atol=0.01)

    configure(second, seed=1)
    places = zip(hosts, (first, second), strict=True)
    for status, text in endings(*(start(*its, "fairsid", "stage", "train") for its in places)):
        assert (status, "The machines differ in params.yaml" in text) == (1, True), text
