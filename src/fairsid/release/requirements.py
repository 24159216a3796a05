"""What a Bento installs: the libraries that serving imports, at the versions that are here."""

import re
from importlib.metadata import version

# fairsid travels as source, since its wheel would install the whole training stack.
LIBRARIES = (
    "bentoml",
    "filelock",
    "httptools",
    "loky",
    "numba",
    "numpy",
    "pyarrow",
    "pydantic",
    "redis",
    "rich",
    "safetensors",
    "uvloop",
)
# As links, and not as an index, which uv would prefer to PyPI for NumPy and the like.
TORCH_BUILDS = "https://download.pytorch.org/whl/{build}/torch/"


def requirements(language_model: bool, gpu: bool) -> str:
    names = (*LIBRARIES, "transformers") if language_model else LIBRARIES
    pins = [f"{name}=={version(name).partition('+')[0]}" for name in names]
    return "".join(f"{line}\n" for line in (*pins, *torch_lines(version("torch"), gpu)))


def torch_lines(installed: str, gpu: bool) -> list[str]:
    """PyPI has one build of each release. On Linux it is for one CUDA, which it brings along."""
    release, _, build = installed.partition("+")
    if not gpu:
        build = "cpu"
    elif not re.fullmatch(r"cu\d+|rocm[\d.]+", build):
        return [f"torch=={release}"]
    return [
        f"--find-links {TORCH_BUILDS.format(build=build)}",
        f'torch=={release}+{build}; sys_platform == "linux"',
        f'torch=={release}; sys_platform != "linux"',
    ]
