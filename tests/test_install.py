"""What is installed where: the systems, the pins, and each Bento's build of torch."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fairsid.release.requirements import torch_lines

ROOT = Path(__file__).parents[1]


def test_windows_is_refused_in_one_line():
    program = "import runpy, sys; sys.platform = 'win32'; runpy.run_module('fairsid')"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert (done.returncode, "WSL" in line) == (1, True)


def test_the_constraints_pin_every_dependency_within_its_range_and_to_a_public_release():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if line[0] != "#"]
    pins = {pin.name: str(pin.specifier).removeprefix("==") for pin in map(Requirement, lines)}
    assert not [line for line in lines if "+" in line or "/" in line]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for needed in map(Requirement, group):
            if needed.name != "fairsid":
                pinned = pins.get(canonicalize_name(needed.name))
                assert pinned, f"Run `make constraints` for {needed}."
                assert pinned in needed.specifier


@pytest.mark.parametrize(
    ("installed", "gpu", "on_linux"),
    [
        ("2.13.0", False, "2.13.0+cpu"),
        ("2.13.0+cu126", False, "2.13.0+cpu"),
        ("2.13.0+cu126", True, "2.13.0+cu126"),
        ("2.13.0+cpu", True, "2.13.0"),
        ("2.13.0+git1a2b3c", True, "2.13.0"),
    ],
)
def test_a_bento_gets_torch_for_a_cpu_or_the_chosen_build_for_a_gpu(installed, gpu, on_linux):
    lines = torch_lines(installed, gpu)
    pins = [Requirement(line) for line in lines if not line.startswith("--")]
    for system, expected in {"linux": on_linux, "darwin": "2.13.0"}.items():
        [pin] = (p for p in pins if not p.marker or p.marker.evaluate({"sys_platform": system}))
        assert str(pin.specifier) == f"=={expected}"
    if build := on_linux.partition("+")[2]:
        assert lines[0] == f"--find-links https://download.pytorch.org/whl/{build}/torch/"
