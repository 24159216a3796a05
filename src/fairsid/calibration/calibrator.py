"""Turn a frozen model's logits into probabilities, with an Isotonic Layer for each outcome."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from fairsid.calibration.contexts import (
    BINS,
    HISTORY,
    OWN_CONTEXTS,
    POSITION,
    Columns,
    Contexts,
    item_contexts,
    own_contexts,
)
from fairsid.calibration.fitting import fit_layer
from fairsid.calibration.prior import new_layer
from fairsid.compiled import kernel
from fairsid.data.counts.activity import Activity
from fairsid.ragged import Array
from fairsid.ranking.state import Vocabulary
from fairsid.tensor_files import load_tensors, save_tensors

# Logits are moved so that their mean lies here, well inside the layer's range.
CENTRE = -5.0
CACHED_SITUATIONS = 256
HASHES = "hashes."  # In the file, before the name of an embedded feature.

# A request's context, as sorted pairs of feature and value.
Situation = tuple[tuple[str, str | int], ...]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Calibrator:
    outcomes: list[str]
    contexts: Contexts
    layers: nn.ModuleList  # One for each outcome.
    shifts: Array  # [2, outcomes] without a history and with one, since their scales differ.

    @classmethod
    def fit(cls, logits: Array, columns: Columns, labels: Columns, shrinkage: float) -> Self:
        """logits: [rows, outcomes]. columns: the contexts. labels: by outcome."""
        warm, contexts = _has_history(columns, len(logits)), Contexts.of(columns)
        groups = (logits[warm == side] if (warm == side).any() else logits for side in (0, 1))
        shifts = CENTRE - np.stack([group.mean(0, dtype=float) for group in groups])
        codes, centred = contexts.encode(columns, len(logits)), torch.tensor(logits + shifts[warm])
        layers = nn.ModuleList(
            fit_layer(contexts, column, codes, torch.tensor(observed), shrinkage)
            for column, observed in zip(centred.T, labels.values(), strict=True)
        )
        return cls(list(labels), contexts, layers, shifts)

    def probabilities(self, logits: Array, columns: Columns) -> Array:
        """[rows, outcomes], each row in its own context."""
        codes = self.contexts.encode(columns, len(logits))
        centred = torch.tensor(logits + self.shifts[_has_history(columns, len(logits))])
        pairs = zip(self.layers, centred.T, strict=True)
        return torch.stack([layer(column, codes) for layer, column in pairs], 1).sigmoid().numpy()

    def item_codes(self, vocabulary: Vocabulary) -> dict[str, Array]:
        """[items] for each catalogue column that is a context."""
        columns = item_contexts(self.contexts.item_columns, vocabulary)
        codes = {name: self.contexts.codes(name, column) for name, column in columns.items()}
        for name in (name for name, its in codes.items() if (its < 0).all()):
            logger.warning("No %s is known to the model, so all get the shared curve.", name)
        return codes

    def in_situation(
        self,
        logits: Array,
        visits: Array,
        items: Array,
        activity: Activity,
        situation: Situation,
        item_codes: Columns,
    ) -> Array:
        """`probabilities` for rows of one request's context, from curves worked out once.

        visits, items: [rows].
        """
        own, cell = own_contexts(visits, items, activity), np.zeros(len(items), np.int64)
        for name, starts in self._grid.items():
            cell = cell * len(starts) + starts[1:].searchsorted(own[name], side="right")
        centred = logits + self.shifts[np.minimum(own[HISTORY], 1)]
        curves = self._curves(tuple(pair for pair in situation if pair[0] in self.contexts.values))
        found = _on_curves(curves, cell, centred, *self._edges)
        if self.contexts.embedded:
            codes = self._embedded_codes(items, dict(situation), item_codes)
            pairs = zip(self.layers, torch.from_numpy(found).T, strict=True)
            with torch.no_grad():
                found = torch.stack([layer.embed(its, codes) for layer, its in pairs], 1).numpy()  # type: ignore[operator]
        return np.exp(-np.logaddexp(0, -found))

    @cached_property
    def _edges(self) -> tuple[float, float]:
        return self.layers[0].lower, self.layers[0].step  # type: ignore[return-value]

    def _embedded_codes(
        self, items: Array, given: dict[str, str | int], item_codes: Columns
    ) -> Tensor:
        codes = np.full((len(items), len(self.contexts.embedded)), -1)
        for index, name in enumerate(self.contexts.embedded):
            if name in item_codes:
                codes[:, index] = item_codes[name][items]
            elif name in given:
                codes[:, index] = self.contexts.codes(name, np.array([given[name]]))
        return torch.from_numpy(codes)

    @cached_property
    def _grid(self) -> dict[str, Array]:
        """A value in each bin of its own contexts, after one that is unknown."""
        return {
            name: np.append(-1, BINS[name]) for name in self.contexts.values if name in OWN_CONTEXTS
        }

    @cached_property
    def _curves(self) -> Callable[[Situation], Array]:
        @lru_cache(CACHED_SITUATIONS)
        @torch.no_grad()
        def curves(situation: Situation) -> Array:
            cells = np.array(list(product(*self._grid.values())))
            given = {POSITION: 1, **dict(situation)}
            columns = {name: np.full(len(cells), value) for name, value in given.items()}
            columns |= dict(zip(self._grid, cells.T, strict=True))
            codes = self.contexts.encode(columns, len(cells))[:, : len(self.contexts.values)]
            return torch.stack([layer.curves(codes) for layer in self.layers], 1).numpy()  # type: ignore[operator]

        return curves

    def save(self, path: Path) -> None:
        # Pairs, since the file's description sorts keys and the features' order matters.
        contexts, shifts = list(self.contexts.values.items()), self.shifts.tolist()
        hashes = {HASHES + name: torch.tensor(its) for name, its in self.contexts.embedded.items()}
        save_tensors(
            path,
            self.layers.state_dict() | hashes,
            outcomes=self.outcomes,
            contexts=contexts,
            embedded=list(self.contexts.embedded),
            shifts=shifts,
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        weights, facts = load_tensors(path)
        names = facts.get("embedded", [])
        hashes = {name: weights.pop(HASHES + name).numpy().copy() for name in names}
        contexts = Contexts(dict(facts["contexts"]), hashes)
        layers = nn.ModuleList(new_layer(contexts) for _ in facts["outcomes"])
        layers.load_state_dict(weights)
        return cls(facts["outcomes"], contexts, layers, np.array(facts["shifts"]))


@kernel
def _on_curves(curves: Array, cells: Array, logits: Array, lower: float, step: float) -> Array:
    """`IsotonicLayer.follow`, compiled. curves: [cells, outcomes, edges]."""
    found, buckets = np.empty(logits.shape), curves.shape[2] - 1
    for row, cell in enumerate(cells):
        for outcome in range(logits.shape[1]):
            place = (logits[row, outcome] - lower) / step
            inside = min(place, buckets) if place > 0 else 0.0
            bucket = min(int(inside), buckets - 1)
            left, right = curves[cell, outcome, bucket], curves[cell, outcome, bucket + 1]
            found[row, outcome] = (
                left + (right - left) * (inside - bucket) + (place - inside) * step
            )
    return found


def _has_history(columns: Columns, rows: int) -> Array:
    return np.minimum(columns[HISTORY], 1) if HISTORY in columns else np.ones(rows, int)
