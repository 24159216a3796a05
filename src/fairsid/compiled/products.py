"""Products of small matrices. A library spends longer on such a call than on its arithmetic."""

from typing import NamedTuple, Self

import numpy as np

from fairsid.compiled import kernel
from fairsid.compiled.memory import aligned
from fairsid.compiled.tiles import LANES, ROWS, add_row, add_tile
from fairsid.ragged import Array


def panels_of(table: Array) -> Array:
    """[rows / LANES, columns, LANES], padded with zeros."""
    padded = np.pad(table, [(0, -len(table) % LANES), (0, 0)])
    return aligned(padded.reshape(-1, LANES, table.shape[1]).swapaxes(1, 2))


@kernel
def written_rows(rows: int) -> int:
    """A product fills whole tiles, unless one row is left over."""
    return rows if rows % ROWS == 1 else rows + -rows % ROWS


@kernel
def add_product(out: Array, left: Array, panels: Array) -> None:
    """`out += left @ table.T`. `out` has `written_rows`, and `left` may have spare columns."""
    for number in range(len(panels)):
        panel = panels[number]
        for row in range(0, len(left), ROWS):
            if row + 1 < len(left):
                add_tile(out, left, panel, row, number * LANES, 0, len(panel))
            else:
                add_row(out, left, panel, row, number * LANES, 0, len(panel))


class Linear(NamedTuple):
    """A layer with its outputs padded to whole panels."""

    panels: Array  # [outputs / LANES, inputs, LANES]
    biases: Array

    @classmethod
    def of(cls, weights: Array, biases: Array | None = None) -> Self:
        """weights: [outputs, inputs]."""
        biases = np.zeros(len(weights)) if biases is None else biases
        return cls(
            panels_of(weights.astype("f")), np.pad(biases, (0, -len(biases) % LANES)).astype("f")
        )


@kernel
def linear(panels: Array, biases: Array, inputs: Array) -> Array:
    """[rows, padded outputs]. Further columns of `inputs` are not read."""
    out = np.empty((written_rows(len(inputs)), len(biases)), np.float32)
    for row in range(len(out)):
        for column in range(len(biases)):
            out[row, column] = biases[column]
    add_product(out, inputs, panels)
    return out[: len(inputs)]
