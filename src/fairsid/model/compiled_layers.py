"""The compact model's trained layers as compiled loops, for the CPU. Tests hold them to torch's.

In torch, a request spends most of its time between the calls.
"""

from typing import NamedTuple, Self

import numpy as np
from torch import Tensor, nn

from fairsid.compiled import kernel
from fairsid.compiled.memory import aligned
from fairsid.compiled.products import Linear, linear
from fairsid.model.backbone import CausalTransformer
from fairsid.ragged import Array

NORM_EPSILON = np.float32(1e-5)
# Abramowitz and Stegun, 7.1.28: 1 - erf(x) is this polynomial to the power -16, within 3e-7.
ERF = np.array(
    [4.30638e-5, 2.765672e-4, 1.520143e-4, 9.2705272e-3, 0.0422820123, 0.0705230784], "f"
)


def array_of(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy()


def linear_of(layer: nn.Module, norm: nn.LayerNorm | None = None) -> Linear:
    """norm: one before it, whose gains and shifts it takes in."""
    weights, biases = (array_of(layer.get_parameter(name)) for name in ("weight", "bias"))
    if norm is None:
        return Linear.of(weights, biases)
    return Linear.of(weights * array_of(norm.weight), biases + weights @ array_of(norm.bias))


class CompiledTransformer(NamedTuple):
    norms: Array  # [4, width] gains and shifts, of the inputs and of the outputs.
    slopes: Array  # [heads]
    # Each as the panels and the biases of all blocks.
    attention_in: tuple[Array, Array]
    attention_out: tuple[Array, Array]
    feed_in: tuple[Array, Array]
    feed_out: tuple[Array, Array]

    @classmethod
    def of(cls, backbone: CausalTransformer) -> Self:
        def stacked(name: str, norm: str = "") -> tuple[Array, Array]:
            layers = [
                linear_of(getattr(its, name), getattr(its, norm, None)) for its in backbone.blocks
            ]
            panels, biases = map(np.stack, zip(*layers, strict=True))
            return aligned(panels), biases

        norms = *backbone.input_norm.parameters(), *backbone.output_norm.parameters()
        return cls(
            np.stack([*map(array_of, norms)]),
            array_of(backbone.slopes),
            stacked("attention_in", "attention_norm"),
            stacked("attention_out"),
            stacked("feed_in", "feed_norm"),
            stacked("feed_out"),
        )

    def last_states(self, inputs: Array, ends: Array) -> Array:
        """[sequences, width], 0 for an empty one. inputs: [length, width] end to end."""
        layers = *self.attention_in, *self.attention_out, *self.feed_in, *self.feed_out
        return _last_states(inputs, ends, self.norms, self.slopes, layers[::2], layers[1::2])


@kernel
def gelu(values: Array) -> Array:
    """In place."""
    flat, half, one = values.reshape(-1), np.float32(0.5), np.float32(1)
    for at in range(len(flat)):
        x, power = min(abs(flat[at]), np.float32(8)) * np.float32(0.5**0.5), np.float32(0)
        for term in range(len(ERF)):
            power = (power + ERF[term]) * x
        power += one
        for _ in range(4):
            power *= power
        flat[at] *= half / power if flat[at] < 0 else one - half / power
    return values


@kernel
def _standardised(values: Array) -> Array:
    found, width = np.empty_like(values), values.shape[1]
    for row in range(len(values)):
        mean = squares = np.float32(0)
        for at in range(width):
            mean += values[row, at]
        mean /= np.float32(width)
        for at in range(width):
            squares += (values[row, at] - mean) ** 2
        scale = np.float32(1) / np.sqrt(squares / np.float32(width) + NORM_EPSILON)
        for at in range(width):
            found[row, at] = (values[row, at] - mean) * scale
    return found


@kernel
def _normalised(values: Array, gains: Array, shifts: Array) -> Array:
    found = _standardised(values)
    for row in range(len(found)):
        for at in range(len(gains)):
            found[row, at] = found[row, at] * gains[at] + shifts[at]
    return found


@kernel
def _attended(projected: Array, slopes: Array, width: int, wanted: Array) -> Array:
    """[wanted, width] for one sequence."""
    found, size = np.zeros((len(wanted), width), np.float32), width // len(slopes)
    weights, scale = np.empty(len(projected), np.float32), np.float32(size**-0.5)
    for row in range(len(wanted)):
        own = np.uintp(wanted[row])
        for head in range(len(slopes)):
            query, key, value = (
                np.uintp(head * size),
                np.uintp(width + head * size),
                np.uintp(2 * width + head * size),
            )
            peak, total, end = np.float32(-np.inf), np.float32(0), own + np.uintp(1)
            for other in range(end):
                product = np.float32(0)
                for at in range(np.uintp(size)):
                    product += projected[own, query + at] * projected[other, key + at]
                weights[other] = product * scale - slopes[head] * np.float32(own - other)
                peak = max(peak, weights[other])
            for other in range(end):
                weights[other] = np.exp(weights[other] - peak)
                total += weights[other]
            for other in range(end):
                share = weights[other] / total
                for at in range(np.uintp(size)):
                    found[row, query + at] += share * projected[other, value + at]
    return found


@kernel
def _plus(hidden: Array, rows: Array, change: Array) -> Array:
    found = np.empty((len(rows), hidden.shape[1]), np.float32)
    for row, source in enumerate(rows):
        for at in range(hidden.shape[1]):
            found[row, at] = hidden[source, at] + change[row, at]
    return found


@kernel
def _last_states(
    inputs: Array,
    ends: Array,
    norms: Array,
    slopes: Array,
    panels: tuple[Array, ...],
    biases: tuple[Array, ...],
) -> Array:
    width, blocks = inputs.shape[1], len(panels[0])
    states = np.zeros((len(ends), width), np.float32)
    for sequence, end in enumerate(ends):
        start = ends[sequence - 1] if sequence else 0
        if start == end:
            continue
        hidden = _normalised(inputs[start:end], norms[0], norms[1])
        for block in range(blocks):
            wanted = np.arange(len(hidden) - 1 if block == blocks - 1 else 0, len(hidden))
            projected = linear(panels[0][block], biases[0][block], _standardised(hidden))
            attended = _attended(projected, slopes, width, wanted)
            hidden = _plus(hidden, wanted, linear(panels[1][block], biases[1][block], attended))
            inner = gelu(linear(panels[2][block], biases[2][block], _standardised(hidden)))
            change = linear(panels[3][block], biases[3][block], inner)
            hidden = _plus(hidden, np.arange(len(hidden)), change)
        last = _normalised(hidden, norms[2], norms[3])
        for at in range(width):
            states[sequence, at] = last[0, at]
    return states
