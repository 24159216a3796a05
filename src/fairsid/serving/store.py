"""Where bundles and snapshots lie, and which of them are live.

A workspace, a saved Recommender and a Bento all have this layout. Reading it needs no MLflow.
"""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from fairsid.errors import InputError
from fairsid.serving.manifest import digest


@dataclass(frozen=True)
class Store:
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / "registry"

    def bundle(self, version: int) -> Path:
        return self.folder / "versions" / str(version)

    def versions(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("versions/[0-9]*"))

    def champion(self) -> int | None:
        pointer = self.folder / "champion"
        return int(pointer.read_text()) if pointer.exists() else None

    def snapshot(self) -> Path:
        return self.folder / "snapshots" / (self.folder / "snapshot").read_text()

    def resolve(self, model: int | str) -> int:
        """model: a version's number, "champion" or "latest"."""
        versions = self.versions()
        if not versions:
            raise InputError(f"{self.root} holds no model yet. Train one with `fairsid run`.")
        names = {"latest": versions[-1], "champion": self.champion()}
        version = (names | {str(number): number for number in versions}).get(str(model))
        if version is None and model == "champion":
            raise InputError("No model has been promoted. `fairsid models list` says why.")
        if version is None:
            numbers = ", ".join(map(str, versions))
            raise InputError(f'There is no model "{model}". Choose champion, latest, {numbers}.')
        return version

    def add_bundle(self, version: int, source: Path) -> None:
        # Plain copies: DVC's files may be read-only links into its cache.
        self.write_bundle(
            version, lambda to: shutil.copytree(source, to, copy_function=shutil.copyfile)
        )

    def write_bundle(self, version: int, write: Callable[[Path], object]) -> None:
        self._publish(write, lambda _: self.bundle(version))

    def set_champion(self, version: int) -> None:
        self._point("champion", str(version))

    def set_snapshot(self, write: Callable[[Path], object]) -> None:
        """The one before it is kept, for a reader that is still loading it."""
        snapshots = self.folder / "snapshots"
        previous = self.snapshot() if (self.folder / "snapshot").exists() else None
        current = self._publish(write, lambda written: snapshots / digest(written)[:16])
        if current != previous:
            self._point("snapshot", current.name)
            for old in set(snapshots.iterdir()) - {current, previous}:
                shutil.rmtree(old)

    def _publish(self, write: Callable[[Path], object], name: Callable[[Path], Path]) -> Path:
        """Write a folder aside, then rename it: it appears whole or not at all."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=self.folder) as scratch:
            written = Path(scratch) / "folder"
            write(written)
            target = name(written)
            if not target.exists():
                for path in written.iterdir():
                    _flush(path)
                target.parent.mkdir(exist_ok=True)
                written.rename(target)
        return target

    def _point(self, pointer: str, value: str) -> None:
        partial = self.folder / f".{pointer}.partial"
        partial.write_text(value)
        _flush(partial)
        partial.replace(self.folder / pointer)


def _flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
