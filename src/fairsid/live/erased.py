"""The users who were erased, as a keyed hash of each id."""

import hmac
from dataclasses import dataclass
from hashlib import sha256


@dataclass(frozen=True)
class Erased:
    key: str = ""
    hashes: frozenset[str] = frozenset()

    def __contains__(self, user_id: str) -> bool:
        return bool(self.hashes) and hashed(self.key, user_id) in self.hashes

    def __len__(self) -> int:
        return len(self.hashes)


def keyed(key: str, text: str) -> str:
    return hmac.digest(key.encode(), text.encode(), "sha256").hex()


def hashed(key: str, user_id: str) -> str:
    return keyed(key, sha256(user_id.encode(errors="replace")).hexdigest())
