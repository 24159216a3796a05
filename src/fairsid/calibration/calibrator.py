"""Turn scores into probabilities with an Isotonic Layer, fitted after the model is frozen."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fairsid.calibration.fitting import fit_layer
from fairsid.calibration.isotonic import IsotonicLayer
from fairsid.ragged import Array
from fairsid.settings import Settings
from fairsid.tensor_files import load_tensors, save_tensors

# Each context feature is a count, put in bins that start at these values.
HISTORY_BINS = (0, 1, 2, 4, 8, 16, 32)
POPULARITY_BINS = (0, 1, 4, 16, 64, 256, 1024)
POSITION_BINS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 13, 17, 25, 49)
BINS = HISTORY_BINS, POPULARITY_BINS, POSITION_BINS
# Scores are moved so that their mean lies here, well inside the layer's range.
CENTRE = -5.0


class CalibrateSettings(Settings):
    shrinkage: float = Field(
        1.0, gt=0, description="How hard each context's curve is pulled toward the shared one."
    )


@dataclass(frozen=True)
class Scored:
    """Scores, each beside its context."""

    scores: Array
    history_lengths: Array
    item_counts: Array
    positions: Array  # Where the item was shown. Predictions are for the top, 1.

    def contexts(self) -> Tensor:
        counts = self.history_lengths, self.item_counts, self.positions
        bins = [np.digitize(count, starts) - 1 for count, starts in zip(counts, BINS, strict=True)]
        return torch.tensor(np.stack(bins, 1))


@dataclass(frozen=True)
class Calibrator:
    layer: IsotonicLayer
    shifts: tuple[float, float]  # For requests with a history, and without: their scales differ.

    @torch.no_grad()
    def probabilities(self, scored: Scored) -> Array:
        return self.layer(_logits(scored, self.shifts), scored.contexts()).sigmoid().numpy()

    @classmethod
    def fit(cls, scored: Scored, outcomes: Array, settings: CalibrateSettings) -> Self:
        cold = scored.history_lengths == 0
        warm_shift, cold_shift = (
            CENTRE - float(scored.scores[rows].mean()) if rows.any() else 0.0
            for rows in (~cold, cold)
        )
        logits, contexts = _logits(scored, (warm_shift, cold_shift)), scored.contexts()
        labels = torch.tensor(outcomes, dtype=torch.float64)
        layer = IsotonicLayer([len(starts) for starts in BINS]).double()
        fit_layer(layer, logits, contexts, labels, settings.shrinkage)
        return cls(layer, (warm_shift, cold_shift))

    def save(self, path: Path) -> None:
        save_tensors(path, self.layer.state_dict(), shifts=self.shifts)

    @classmethod
    def load(cls, path: Path) -> Self:
        weights, facts = load_tensors(path)
        layer = IsotonicLayer([len(starts) for starts in BINS]).double()
        layer.load_state_dict(weights)
        return cls(layer, tuple(facts["shifts"]))


def _logits(scored: Scored, shifts: tuple[float, float]) -> Tensor:
    return torch.tensor(scored.scores + np.where(scored.history_lengths > 0, *shifts))
