"""Where bundles, snapshots and amendments lie, and which of them are live.

A workspace, a saved Recommender and a Bento all have this layout. Reading it needs no MLflow.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from fairsid.errors import FairsidError, InputError
from fairsid.files import flush, replace_text
from fairsid.store.manifest import is_sound, short_name

# Each is a file that names one of the folders in its plural.
Pointer = Literal["snapshot", "amendment", "spare-amendment"]
Write = Callable[[Path], object]
PARTIAL = ".partial-"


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

    def current(self, pointer: Pointer) -> Path | None:
        file = self.folder / pointer
        if not file.exists():
            return None
        name = file.read_text(errors="replace").strip()
        return self.folder / f"{pointer}s" / (name if name.isalnum() else "unreadable-pointer")

    def snapshot(self) -> Path:
        if folder := self.current("snapshot"):
            return folder
        raise InputError(f"{self.root} holds no snapshot yet. Make one with `fairsid run`.")

    def amendments(self) -> Path | None:
        """A lost pointer must not bring a recalled item back."""
        return self.current("amendment") or self.current("spare-amendment")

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
            numbers = ", ".join(map(str, versions[-20:]))
            raise InputError(f'There is no model "{model}". Choose champion, latest, {numbers}.')
        return version

    def write_bundle(self, version: int, write: Write) -> None:
        self._publish(write, lambda _: self.bundle(version))

    def set_champion(self, version: int) -> None:
        self._point("champion", str(version))

    def set_current(self, pointer: Pointer, write: Write, keep_previous: bool = True) -> None:
        """keep_previous: for a reader that is still loading it."""
        home, previous = self.folder / f"{pointer}s", self.current(pointer)
        current = self._publish(write, lambda written: home / short_name(written))
        if current != previous or not keep_previous:
            self._point(pointer, current.name)
            for old in set(home.iterdir()) - {current, previous if keep_previous else None}:
                self.remove(old)

    def remove(self, folder: Path) -> None:
        """It is there whole, or gone."""
        if folder.exists():
            with TemporaryDirectory(prefix=PARTIAL, dir=self.folder) as scratch:
                folder.rename(Path(scratch) / "folder")

    def _publish(self, write: Write, name: Callable[[Path], Path]) -> Path:
        """Write a folder aside, then rename it: it appears whole or not at all."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=PARTIAL, dir=self.folder) as scratch:
            written = Path(scratch) / "folder"
            write(written)
            target = name(written)
            if not is_sound(target):
                for path in written.iterdir():
                    flush(path)
                self.remove(target)
                target.parent.mkdir(exist_ok=True)
                written.rename(target)
        return target

    def _point(self, pointer: str, value: str) -> None:
        replace_text(self.folder / pointer, value)


def sweep(folder: Path) -> None:
    """Delete what a writer that was killed left behind. No other may be at work."""
    for leftover in folder.glob(f"{PARTIAL}*"):
        shutil.rmtree(leftover)


def copy_of(source: Path) -> Write:
    # Plain copies: DVC's files may be read-only links into its cache.
    return lambda target: shutil.copytree(source, target, copy_function=shutil.copyfile)


def from_a_copy[T](folder: Path, load: Callable[[Path], T]) -> T:
    """Its files are mapped into memory, where a later write to the original must not reach."""
    with TemporaryDirectory() as scratch:  # Mapped files outlive their names.
        copy = Path(scratch) / folder.name
        if folder.is_dir():
            copy_of(folder)(copy)
        try:
            return load(copy)
        except FairsidError as error:
            raise type(error)(str(error).replace(str(copy), str(folder))) from None
