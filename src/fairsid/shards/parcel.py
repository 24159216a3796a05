"""Work on its way to a cluster, and on a worker."""

from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

from fairsid.errors import InputError
from fairsid.settings import DeviceName
from fairsid.shards.work import Work

# A tokenizer takes one caller at a time, and torch has threads of its own.
_ONE_AT_A_TIME = Lock()


class Parcel:
    """A worker opens it once. The model goes when Dask lets go of the parcel."""

    def __init__(self, work: Work, device: DeviceName) -> None:
        self.kind, self.device, self.code = type(work), device, _code_hash()
        with TemporaryDirectory() as scratch:
            work.save(folder := Path(scratch))
            files = (path for path in folder.rglob("*") if path.is_file())
            self.files = {path.relative_to(folder): path.read_bytes() for path in files}

    def __getstate__(self) -> dict[str, Any]:
        """Workers pass it on to each other, unopened."""
        return {name: value for name, value in vars(self).copy().items() if name != "_work"}

    def __sizeof__(self) -> int:
        return sum(map(len, self.files.values()))

    def run(self, shard: Any) -> Any:
        with _ONE_AT_A_TIME:
            return self._work(shard)

    @cached_property
    def _work(self) -> Work:
        if self.code != _code_hash():
            raise InputError("A worker has another fairsid than this. Install the same on all.")
        with TemporaryDirectory() as scratch:
            for name, content in self.files.items():
                (path := scratch / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            return self.kind.load(Path(scratch), self.device)


@cache
def _code_hash() -> bytes:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    # A wheel has a workspace's files, and a checkout has not.
    code = (path.read_bytes() for path in files if "template" not in path.parts[-3:-1])
    return sha256(b"".join(code)).digest()
