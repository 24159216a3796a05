"""A shop's rules, and the choice of a list's items under them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from fairsid.ragged import Array
from fairsid.ranking.sources.lifted import Lift

# Items' vectors are unrelated below the first cosine, and near-identical from the second.
APART, ALIKE = 0.25, 0.65
# With full variety, what each near-identical item higher in the list takes off a score.
REPEAT_COST = 2.0


class Cap(NamedTuple):
    most: int  # Items of each group.
    groups: Callable[[Array], tuple[Array, Array]]  # Of some items: places among them, and groups.


@dataclass(frozen=True)
class Rules:
    k: int
    offset: int = 0
    lift: Lift | None = None
    caps: tuple[Cap, ...] = ()
    max_seen: int | None = None
    variety: float = 0
    balanced: bool = True
    explain: bool = False

    @property
    def end(self) -> int:
        return self.offset + self.k

    @property
    def is_greedy(self) -> bool:
        """Whether an item's place depends on which others come before it."""
        return bool(self.caps or self.variety) or self.max_seen is not None


class Selection:
    """One list, chosen item by item: always the best that breaks no cap."""

    def __init__(self, rules: Rules, seen: Array, vectors: Tensor) -> None:
        self.variety, self.vectors, self.caps = rules.variety, vectors, list(rules.caps)
        if rules.max_seen is not None:
            self.caps.append(Cap(rules.max_seen, lambda items: _one_group(np.isin(items, seen))))
        self.items: list[int] = []
        self._counts: list[Counter[int]] = [Counter() for _ in self.caps]

    def extend(self, items: Array, scores: Array, length: int) -> tuple[Array, Array]:
        """Choose among these until the list has this length. Gives places, and their scores."""
        scores, groups = scores.copy(), [cap.groups(items) for cap in self.caps]
        places, kept = [], []
        if self.variety:
            vectors = self._vectors(items)
            for earlier in self._vectors(np.array(self.items, int)):
                scores -= self._cost(vectors @ earlier)
        while len(self.items) < length and len(items):
            if scores[place := int(scores.argmax())] == -np.inf:
                break
            places.append(place)
            kept.append(scores[place])
            self.items.append(int(items[place]))
            scores[place] = -np.inf
            for cap, counts, (owners, labels) in zip(self.caps, self._counts, groups, strict=True):
                for label in labels[owners == place].tolist():
                    counts[label] += 1
                    if counts[label] == cap.most:
                        scores[owners[labels == label]] = -np.inf
            if self.variety:
                scores -= self._cost(vectors @ vectors[place])
        return np.array(places, int), np.array(kept, "f")

    def open_items(self) -> Array | None:
        """[items] whether the caps still admit it, or None if they admit all."""
        admitted = None
        for cap, counts in zip(self.caps, self._counts, strict=True):
            if full := [label for label, count in counts.items() if count >= cap.most]:
                admitted = np.ones(len(self.vectors), bool) if admitted is None else admitted
                owners, labels = cap.groups(np.arange(len(admitted)))
                admitted[owners[np.isin(labels, full)]] = False
        return admitted

    def _vectors(self, items: Array) -> Array:
        return self.vectors[items].cpu().numpy()

    def _cost(self, cosines: Array) -> Array:
        closeness = np.minimum(np.maximum(cosines, APART), ALIKE) - APART
        return closeness * (self.variety * REPEAT_COST / (ALIKE - APART))


def _one_group(members: Array) -> tuple[Array, Array]:
    places = members.nonzero()[0]
    return places, 0 * places
