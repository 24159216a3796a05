"""Which bytes of an export have been read, and copies of those that have not."""

from hashlib import sha256
from pathlib import Path
from shutil import copyfileobj
from typing import NamedTuple

from fairsid.data.reading.formats.parts import files_matching, partition_folders

LINES, WITH_HEADER = (".jsonl", ".ndjson"), (".csv", ".tsv", ".txt")
BLOCK = 2**20


class Mark(NamedTuple):
    size: int
    modified: int
    digest: str = ""


Marks = dict[str, Mark]


class Changed(Exception):
    """More than new rows. The message says what."""


def glance(source: Path | None) -> Marks:
    """Of the files of a file, a folder or a pattern, with no digests."""
    if source is None:
        return {}
    files = files_matching(source) or sorted(source.rglob("*")) or [source]
    return {
        str(file): Mark((status := file.stat()).st_size, status.st_mtime_ns)
        for file in files
        if file.is_file()
    }


def with_digests(marks: Marks, known: Marks) -> Marks:
    """A file that has kept its size and time is not read."""
    return {
        name: known[name]
        if name in known and known[name][:2] == mark[:2]
        else mark._replace(digest=_digest(name, mark.size))
        for name, mark in marks.items()
    }


def same_bytes(first: Marks, second: Marks) -> bool:
    return [mark.digest for mark in first.values()] == [mark.digest for mark in second.values()]


def copy_new_rows(source: Path, read: Marks, now: Marks, has_header: bool, to: Path) -> int:
    """The bytes that are new. Each file is laid out as a part of a pattern."""
    if list(now)[: len(read)] != list(read):
        raise Changed("an earlier file has gone, or a new one sorts before it")
    changed = [name for name in now if name not in read or now[name].digest != read[name].digest]
    for number, name in enumerate(changed):
        file, start = Path(name), read[name].size if name in read else 0
        folders = [] if file == source else partition_folders(source, file)
        (target := to.joinpath(f"{number:06d}", *folders, file.name)).parent.mkdir(parents=True)
        with file.open("rb") as original, target.open("wb") as copy:
            if start:
                header, suffix = original.readline(BLOCK), file.suffix.lower()
                original.seek(start - 1)
                by_line = suffix in LINES + WITH_HEADER and b"\0" not in header
                if not (by_line and original.read(1) == b"\n"):
                    raise Changed(f"{file.name} is not plain lines that were added to")
                if _digest(name, start) != read[name].digest:
                    raise Changed(f"earlier rows of {file.name} have changed")
                copy.write(header if has_header and suffix in WITH_HEADER else b"")
            copyfileobj(original, copy)
    return sum(now[name].size - (read[name].size if name in read else 0) for name in changed)


def _digest(name: str, size: int) -> str:
    digest = sha256()
    with Path(name).open("rb") as file:
        while size > 0 and (block := file.read(min(BLOCK, size))):
            digest.update(block)
            size -= len(block)
    return digest.hexdigest()
