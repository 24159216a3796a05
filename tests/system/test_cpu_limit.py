"""A limit of one core, as a container's files state it, in a mount namespace of the test's own."""

import os
import shutil
import subprocess
import sys

import pytest

LIMITED = """
mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir cpu
echo 100000 100000 > cpu.max
echo 100000 | tee cpu/cpu.cfs_quota_us > cpu/cpu.cfs_period_us
exec "$@"
"""
COUNT = """
import duckdb
[[threads]] = duckdb.sql("select current_setting('threads')").fetchall()
print(torch.get_num_threads(), pyarrow.cpu_count(), threads)
"""


@pytest.mark.parametrize(
    ("imports", "given", "threads"),
    [
        ("fairsid, pyarrow, torch", {}, "1 1 1"),
        ("pyarrow, torch, fairsid", {}, "1 1 1"),
        ("fairsid, pyarrow, torch", {"OMP_NUM_THREADS": "2"}, "2 2 1"),
    ],
)
def test_libraries_keep_to_the_limit_unless_told_otherwise(imports, given, threads):
    unshare = ["unshare", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs root on Linux")
    env = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"} | given
    line = [*unshare, "sh", "-ec", LIMITED, "sh", sys.executable, "-c", f"import {imports}{COUNT}"]
    assert subprocess.check_output(line, env=env, text=True).strip() == threads
