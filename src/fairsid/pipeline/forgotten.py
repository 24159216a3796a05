"""The users who must stay forgotten. Only a hash of each id is kept, in a file for Git."""

import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

import numpy as np
import pyarrow as pa

from fairsid.ragged import Array
from fairsid.serving.store import replace_text

FORGOTTEN = "forgotten.txt"
HEADING = "# The SHA-256 of each id that `fairsid users forget` has erased. Keep this file.\n"


class Forgotten:
    def __init__(self, root: Path) -> None:
        self.path = root / FORGOTTEN
        text = self.path.read_text() if self.path.exists() else ""
        self.hashes = set(re.findall("[0-9a-f]{64}", text))

    def add(self, user_ids: Iterable[str]) -> None:
        self.hashes.update(map(_hash, user_ids))
        replace_text(self.path, HEADING + "".join(f"{its}\n" for its in sorted(self.hashes)))

    def among(self, user_ids: pa.Array) -> Array:
        """[users] bool."""
        if not self.hashes:
            return np.zeros(len(user_ids), bool)
        return np.array([_hash(its) in self.hashes for its in user_ids.to_pylist()], bool)


def _hash(user_id: str) -> str:
    return sha256(user_id.encode()).hexdigest()
