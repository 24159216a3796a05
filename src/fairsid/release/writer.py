"""Only one workspace may feed `serve.snapshots`. A copy would bring back what it has erased."""

import secrets

from fairsid.errors import FairsidError
from fairsid.files import replace_text
from fairsid.store.location import Location
from fairsid.workspace.forgotten import FORGOTTEN, Forgotten
from fairsid.workspace.workspace import Workspace

WRITER, ERASED = "writer", "erased"


def check_writer(workspace: Workspace, location: Location) -> None:
    if location.read(WRITER) not in (None, _identity(workspace)):
        raise FairsidError(
            f"Another workspace feeds {location.address}, so nothing was sent there. Is this a "
            f"copy?\nGive it a serve.snapshots of its own. If it is to take over, delete the file "
            f'"{WRITER}" there.'
        )
    if not set((location.read(ERASED) or "").split()) <= Forgotten(workspace.root).hashes:
        raise FairsidError(
            f"Users were erased at {location.address} whom {FORGOTTEN} lacks, so nothing was sent "
            "there.\nBring that file up to date from Git, and run `fairsid refresh`."
        )


def claim(workspace: Workspace, location: Location) -> None:
    check_writer(workspace, location)
    erased = "\n".join(sorted(Forgotten(workspace.root).hashes))
    for name, text in {WRITER: _identity(workspace), ERASED: erased}.items():
        if location.read(name) != text:
            location.write(name, text)


def _identity(workspace: Workspace) -> str:
    """A file keeps its inode when it is moved on one disk, and a copy gets another."""
    if not (file := workspace.store.folder / WRITER).exists():
        file.parent.mkdir(exist_ok=True)
        replace_text(file, secrets.token_hex(8))
    return f"{file.read_text()}-{file.stat().st_ino}"
