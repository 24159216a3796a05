import os
import time

import pytest

from fairsid.errors import FairsidError
from fairsid.store import manifest


def test_a_file_is_read_once_until_it_changes_even_if_it_keeps_its_size_and_time(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(manifest, "COARSEST_CLOCK", 0.02)
    (file := tmp_path / "weights").write_text("good")
    time.sleep(0.05)
    manifest.seal(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(manifest, "file_digest", None)
        manifest.verify(tmp_path)
    before = file.stat()
    file.write_text("evil")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    time.sleep(0.05)
    with pytest.raises(FairsidError, match="corrupt"):
        manifest.verify(tmp_path)
