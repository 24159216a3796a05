"""The users who must stay forgotten: a keyed hash of each id, in a file for Git.

Ids are easy to guess, so the key is kept out of Git.
"""

import os
import re
import secrets
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from fairsid.errors import InputError
from fairsid.files import replace_text
from fairsid.live.erased import Erased, hashed, keyed
from fairsid.ragged import Array

FORGOTTEN, KEY_FILE, KEY_VARIABLE = "forgotten.txt", "registry/forgotten.key", "FAIRSID_FORGET_KEY"
HEADING = "# A keyed hash of each id that `fairsid users forget` has erased. Keep this file.\n"


class Forgotten:
    def __init__(self, root: Path) -> None:
        self.path, self._key_file = root / FORGOTTEN, root / KEY_FILE
        text = self.path.read_text() if self.path.exists() else ""
        self.hashes = set(re.findall("[0-9a-f]{64}", text))
        stored = self._key_file.read_text() if self._key_file.exists() else ""
        self._key = (os.environ.get(KEY_VARIABLE) or stored).strip()
        named = set(re.findall(r"(?m)^key (\w+)", text))
        if self.hashes and not named:  # They are plain SHA-256, to which the key is now applied.
            self._need_a_key()
            self.hashes = {keyed(self._key, plain) for plain in self.hashes}
            self.add([])
        elif self.hashes and named != {self._key_name}:
            raise InputError(
                f"{FORGOTTEN} lists erased users, and {'this is not' if self._key else 'it needs'} "
                f"its key. Nothing is imported without it.\nCopy {KEY_FILE} from the workspace "
                f"that erased them, or put that file's text in {KEY_VARIABLE}."
            )

    def require_whole(self) -> None:
        """A key is made with the first erasure, so a key with no list means a lost list."""
        if self._key_file.exists() and not self.hashes:
            raise InputError(
                f"Users were erased here, but {FORGOTTEN} no longer lists them.\n"
                "Restore it from Git, or repeat `fairsid users forget` for each of them."
            )

    def add(self, user_ids: Iterable[str]) -> None:
        for user_id in user_ids:
            self._need_a_key()
            self.hashes.add(hashed(self._key, user_id))
        lines = [f"key {self._key_name}", *sorted(self.hashes)] if self.hashes else []
        replace_text(self.path, HEADING + "".join(f"{line}\n" for line in lines))

    def among(self, user_ids: pa.Array) -> Array:
        """[users] bool."""
        if not self.hashes:
            return np.zeros(len(user_ids), bool)
        return np.array(list(map(self.erased.__contains__, user_ids.to_pylist())), bool)

    @property
    def erased(self) -> Erased:
        return Erased(self._key, frozenset(self.hashes))

    @property
    def _key_name(self) -> str:
        return keyed(self._key, "")[:12]

    def _need_a_key(self) -> None:
        if not self._key:
            self._key = secrets.token_hex(32)
            self._key_file.parent.mkdir(exist_ok=True)
            replace_text(self._key_file, f"{self._key}\n")
