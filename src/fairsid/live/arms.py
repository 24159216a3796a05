"""An A/B test's arms, and which of them each user is in."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from hashlib import blake2b
from itertools import accumulate
from string import ascii_uppercase
from typing import NamedTuple, Self

from fairsid.errors import InputError

MAX_ARMS = 8
_ARM = re.compile(r"(champion|[1-9][0-9]{0,8})=([0-9]{1,6}(?:\.[0-9]{1,6})?)")


class Arm(NamedTuple):
    name: str
    model: str
    share: float


@dataclass(frozen=True)
class Experiment:
    name: str  # Any label, and then the arms. Under another name, users are dealt afresh.
    arms: tuple[Arm, ...]  # The first is the control.

    @classmethod
    def of(cls, arms: str, label: str | None = None) -> Self:
        """arms: such as 3=90,4=10."""
        arms = re.sub(r"\s", "", arms)
        found = [match for part in arms.split(",") if (match := _ARM.fullmatch(part))]
        weights = [float(match[2]) for match in found]
        if len(found) != arms.count(",") + 1 or not 2 <= len(found) <= MAX_ARMS or 0 in weights:
            raise InputError(
                f"Give 2 to {MAX_ARMS} arms as VERSION=SHARE, the control first: 3=90,4=10. "
                "A version is a number or champion, and a share is above 0"
            )
        named = zip(ascii_uppercase, found, weights, strict=False)
        return cls(
            f"{label or ''} {arms}".strip(),
            tuple(Arm(name, match[1], weight / sum(weights)) for name, match, weight in named),
        )

    @classmethod
    def named(cls, name: str) -> Self:
        label, _, arms = name.rpartition(" ")
        return cls.of(arms, label)

    def arm_of(self, user_id: str) -> Arm:
        text = f"{self.name}\n{user_id}".encode(errors="replace")
        draw = int.from_bytes(blake2b(text, digest_size=8).digest()) / 2**64
        return self.arms[bisect_right(list(accumulate(a.share for a in self.arms[:-1])), draw)]
