"""A ranker's weights, laid out so that one loop scores candidates without leaving the cache."""

from typing import NamedTuple, Self

import numpy as np

from fairsid.compiled import kernel
from fairsid.compiled.memory import aligned_bytes
from fairsid.compiled.tiles import LANES, ROWS, set_layer_tile
from fairsid.ragged import Array
from fairsid.ranking.ranker import Ranker


class CompiledRanker(NamedTuple):
    """Features, hidden units and outputs stand in one row, and each reads earlier ones."""

    scaling: Array  # [features, 4] low, high, mean and scale.
    weights: Array  # [units, units]
    # [units / ROWS, 2] the units that each group reads. Averaged networks share none.
    reaches: Array
    biases: Array  # [units]
    first_output: int  # There they begin, for requests with no history and then with one.
    outputs: int

    @classmethod
    def of(cls, ranker: Ranker) -> Self:
        named = {name: tensor.cpu().numpy() for name, tensor in ranker.state_dict().items()}
        features, outputs = len(ranker.shape.features), ranker.shape.outputs
        sizes = np.array([features, *ranker.shape.widths, 2 * outputs])
        ends = (sizes + -sizes % ROWS).cumsum()
        units = [slice(end, end + size) for end, size in zip([0, *ends], sizes, strict=False)]
        weights, biases = np.zeros((ends[-1], ends[-1]), "f"), np.zeros(ends[-1], "f")
        for layer in range(len(ranker.hidden)):
            weights[units[layer + 1], units[layer]] = named[f"hidden.{layer}.weight"]
            biases[units[layer + 1]] = named[f"hidden.{layer}.bias"]
        if len(ranker.hidden):
            weights[units[-1], units[-2]] = np.tile(named["last"].T, (2, 1))
        weights[units[-1], units[0]] = named["linear"].reshape(features, -1).T
        biases[units[-1]] = named["bias"].ravel()
        read = weights.reshape(-1, ROWS, ends[-1]).any(1)
        reaches = np.column_stack([read.argmax(1), (read * np.arange(1, ends[-1] + 1)).max(1)])
        scaling = np.column_stack([named[name] for name in ("low", "high", "mean", "scale")])
        return cls(scaling, weights, reaches, biases, int(ends[-2]), outputs)

    def logits(self, table: Array, has_history: Array) -> Array:
        """[pairs, outputs], as `ranker(ranker.scaled(table.T), has_history)`."""
        if (spare := LANES - len(has_history)) > 0:
            return self.logits(
                np.pad(table, [(0, 0), (0, spare)]), np.pad(has_history, (0, spare))
            )[:-spare]
        return _logits(table, has_history, *self)


@kernel
def _logits(
    table: Array,
    has_history: Array,
    scaling: Array,
    weights: Array,
    reaches: Array,
    biases: Array,
    first_output: int,
    outputs: int,
) -> Array:
    logits = np.empty((len(has_history), outputs), np.float32)
    units = aligned_bytes(4 * LANES * len(biases)).view(np.float32).reshape(-1, LANES)
    zero = np.float32(0)
    for wanted in range(0, len(logits), LANES):
        first = min(wanted, len(logits) - LANES)  # Only a whole tile's loops are vectorised.
        for feature in range(len(scaling)):
            low, high = scaling[feature, 0], scaling[feature, 1]
            mean, scale = scaling[feature, 2], scaling[feature, 3]
            for pair in range(np.uintp(LANES)):
                given = table[feature, np.uintp(first) + pair]
                scaled = (min(max(given, low), high) - mean) * scale
                units[feature, pair] = zero if np.isnan(given) | np.isnan(scaled) else scaled
        for group in range(-(-len(scaling) // ROWS), len(reaches)):
            start, since, until = group * ROWS, reaches[group, 0], reaches[group, 1]
            floor = zero if start < first_output else np.float32(-np.inf)
            set_layer_tile(units, weights, units, start, 0, since, until, biases, floor)
        for pair in range(LANES):
            for output in range(outputs):
                place = first_output + outputs * has_history[first + pair] + output
                logits[first + pair, output] = units[place, pair]
    return logits
