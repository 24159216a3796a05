"""States that a first command can be left in, or start from."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version

import pytest
import torch

from fairsid.flow import create
from fairsid.flow.run import running, take_in
from fairsid.hardware import reproducible


@pytest.mark.parametrize("step", ["shutil.copyfile", "wire_up", "Git.init", "params"])
def test_init_can_be_repeated_wherever_it_was_interrupted(shop, tmp_path, monkeypatch, step):
    shop["events"].to_pandas().to_csv(tmp_path / "log.csv", index=False)
    folder, settings, copy = (
        tmp_path / "shop",
        {"data.events": str(tmp_path / "log.csv")},
        shutil.copyfile,
    )
    write = create.replace_text

    def interrupt(*arguments):
        if step == "shutil.copyfile" and not (folder / "dvc.yaml").exists():
            return copy(*arguments)
        if step == "params" and arguments[0].name != "params.yaml":
            return write(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(f"{create.__name__}.{step.replace('params', 'replace_text')}", interrupt)
        with pytest.raises(KeyboardInterrupt):
            create.create_workspace(folder, settings)
    create.create_workspace(folder, settings)
    with running(folder) as workspace:
        assert take_in(workspace).trained_items
        assert (folder / ".git" / "HEAD").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that cannot be started")
def test_a_gpu_whose_driver_is_too_old_is_not_touched(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with reproducible(3):
        assert torch.initial_seed() == 3


def test_a_server_in_a_dot_env_does_not_mark_the_local_database_as_set_up(tmp_path):
    code = (
        "import os, pathlib; from fairsid.flow.prefect import starting_in\n"
        "with starting_in(pathlib.Path('home').resolve()): import prefect\n"
        "print(os.getenv('PREFECT_SERVER_DATABASE_MIGRATE_ON_START'))"
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT")}

    def skips_set_up():
        return b"false" in subprocess.check_output(
            [sys.executable, "-c", code], cwd=tmp_path, env=env
        )

    (tmp_path / ".env").write_text("PREFECT_API_URL=http://127.0.0.1:9/api")  # Never called.
    assert not skips_set_up()
    assert not (tmp_path / "home" / "set-up").exists()
    # As 0.1.0 left it: marked, with an empty database.
    (tmp_path / ".env").unlink()
    (tmp_path / "home" / "set-up").write_text(version("prefect"))
    with closing(sqlite3.connect(tmp_path / "home" / "prefect.db")):
        assert not skips_set_up()


@pytest.mark.slow
def test_fit_shows_its_stages_beside_the_caller_s_own_accelerator(shop, quick, tmp_path):
    shop["events"].to_pandas().to_csv(tmp_path / "log.csv", index=False)
    settings = quick | {"train.max_epochs": 1, "rank.requests": 100, "rank.max_steps": 1}
    code = (
        "import accelerate, logging, fairsid\n"
        "accelerate.Accelerator(mixed_precision='fp16')\n"
        f"fairsid.fit('log.csv', settings={settings})\n"
        "assert accelerate.Accelerator().mixed_precision == 'fp16'\n"
        "assert not logging.getLogger('fairsid').handlers"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, "Stage 11 of 11: audit" in done.stderr) == (0, True), done.stderr
