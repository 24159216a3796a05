"""A folder or an S3 path through which replicas get snapshots and amendments.

It is laid out as a store is. A pointer moves only once its folder is whole.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyarrow import fs

from fairsid.errors import TransientError
from fairsid.files import replace_text
from fairsid.store.manifest import short_name
from fairsid.store.store import Pointer


class Location:
    def __init__(self, address: str) -> None:
        self.address = address
        self._opened: tuple[fs.FileSystem, str] | None = None

    def current(self, pointer: Pointer) -> str | None:
        return self.read(pointer)

    def read(self, name: str) -> str | None:
        with self._reaching() as (system, base):
            try:
                with system.open_input_stream(f"{base}/{name}") as file:
                    return file.read().decode(errors="replace")
            except FileNotFoundError:
                return None

    def write(self, name: str, text: str) -> None:
        with self._reaching() as (system, base):
            if isinstance(system, fs.LocalFileSystem):
                system.create_dir(base)
                return replace_text(Path(base) / name, text)
            with system.open_output_stream(f"{base}/{name}") as file:  # An object appears whole.
                file.write(text.encode())

    def fetch(self, pointer: Pointer, name: str, target: Path) -> None:
        target.mkdir()
        with self._reaching() as (system, base):
            fs.copy_files(f"{base}/{pointer}s/{name}", str(target), source_filesystem=system)

    def publish(self, pointer: Pointer, folder: Path, keep_previous: bool = True) -> None:
        name, previous = short_name(folder), self.current(pointer)
        sizes = {path.name: path.stat().st_size for path in folder.iterdir()}
        with self._reaching() as (system, base):
            home = f"{base}/{pointer}s/{name}"
            there = system.get_file_info(fs.FileSelector(home, allow_not_found=True))
            if name != previous or sizes != {entry.base_name: entry.size for entry in there}:
                system.create_dir(home)
                fs.copy_files(str(folder), home, destination_filesystem=system)
                self.write(pointer, name)
            if name == previous and keep_previous:
                return
            for entry in system.get_file_info(fs.FileSelector(f"{base}/{pointer}s")):
                # Only what is named as ours is, since the folder may hold other things too.
                ours = re.fullmatch("[0-9a-f]{16}", entry.base_name)
                if ours and entry.base_name not in (name, keep_previous and previous):
                    system.delete_dir(entry.path)

    @contextmanager
    def _reaching(self) -> Iterator[tuple[fs.FileSystem, str]]:
        try:
            remote = "://" in self.address
            address = self.address if remote else str(Path(self.address).absolute())
            self._opened = self._opened or fs.FileSystem.from_uri(address)
            yield self._opened[0], self._opened[1].rstrip("/")
        except (OSError, ValueError) as error:
            raise TransientError(f"serve.snapshots, {self.address}, failed: {error}") from error
