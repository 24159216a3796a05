"""`KILLS=20 make system-test` kills a run at 20 random points, and takes far longer."""

import json
import os
import random
import resource
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from fairsid import Recommender
from fairsid.workspace.template import STAGES

# Lines of a run's log, each with the most seconds to wait after it.
MOMENTS = [
    ("", 8),
    *((f"{stage}: ", 1.5) for stage in STAGES),
    ("The snapshot has", 0.3),
    ("Version 2 is the champion", 4),
]
TAKE_IN = """
import sys
from fairsid.flow.run import running, take_in
with running(sys.argv[1]) as workspace:
    take_in(workspace)
"""


def marked(name):
    return [p for p in psutil.process_iter(["environ"]) if name in (p.info["environ"] or ())]


def test_kills_and_a_failed_write_damage_nothing_and_the_next_run_completes(
    first_night, second_night, tmp_path, command, until
):
    folder = shutil.copytree(first_night, tmp_path / "shop", symlinks=True)

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    # Prefect's own database is the first to grow, and with no Prefect, the copy of the export.
    assert "free space" in command("run", "-C", folder, status=1, preexec_fn=limit_files).stderr
    line = [sys.executable, "-c", TAKE_IN, folder]
    assert (
        b"File too large"
        in subprocess.run(line, capture_output=True, preexec_fn=limit_files).stderr
    )

    chance, kills, mark = random.Random(0), int(os.environ.get("KILLS", 3)), f"TEST_{os.getpid()}"
    for line, patience in (MOMENTS[(n + 1) * len(MOMENTS) // (kills + 1)] for n in range(kills)):
        with subprocess.Popen(
            [sys.executable, "-m", "fairsid", "run", "-C", folder],
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {mark: "1"},
        ) as run:
            said = []
            while line and not (said and said[-1].startswith(line)):
                said.append(run.stderr.readline())
                assert said[-1], "".join(said)
            time.sleep(chance.uniform(0, patience))
            run.kill()
        until(lambda: not marked(mark), 10)
        assert len(Recommender.load(folder).recommend("U0007").items) == 10

    command("run", "-C", folder)
    log = json.loads(command("models", "log", "-C", folder, "--json").stdout)
    assert [(change["action"], change["version"]) for change in log] == [
        ("promote", n) for n in (1, 2)
    ]
    undisturbed, ours = (Recommender.load(its).recommend("U0007") for its in (second_night, folder))
    assert ours.items == undisturbed.items


def test_a_stage_that_is_killed_is_tried_again(first_night, tmp_path, until):
    folder = shutil.copytree(first_night, tmp_path / "shop", symlinks=True)
    line = [sys.executable, "-m", "fairsid", "refresh", "-C", folder]
    pipeline = folder / "dvc.yaml"  # A changed command gets a process of its own.
    pipeline.write_text(pipeline.read_text().replace("cmd: ${", "cmd: SET=1 ${", 1))
    shutil.rmtree(folder / ".fairsid" / "export", ignore_errors=True)

    def stages():
        with suppress(psutil.Error):
            return [p for p in run.children(True) if p.cmdline()[-2:] == ["stage", "validate"]]

    with psutil.Popen(line, stderr=subprocess.PIPE, text=True) as run:
        for stage in until(stages, 120):
            stage.kill()
        log = run.communicate()[1]
    assert (run.returncode, "crashed" in log, "validate: done" in log) == (0, True, True)
