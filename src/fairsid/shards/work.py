"""What work must offer to be spread over machines. In one process, `map` spreads it."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, Self

from fairsid.settings import DeviceName

ADDRESS = r"^(tcp|tls)://[^/@\s]+:\d+$"  # Of a Dask scheduler.


class Work(Protocol):
    """It reaches a worker as the files that it saves, so no disk need be shared."""

    def __call__(self, shard: Any, /) -> Any: ...

    def save(self, folder: Path) -> None: ...

    @classmethod
    def load(cls, folder: Path, device: DeviceName) -> Self: ...


# The shards' results, in the shards' order.
Spread = Callable[[Work, Sequence[Any]], Iterator[Any]]
