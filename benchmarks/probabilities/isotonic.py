"""The Isotonic Layer's speed beside the paper's batch-by-bucket matrix, on generated scores.

python -m benchmarks.probabilities.isotonic
"""

import numpy as np
import torch
from torch.nn.functional import softplus

from benchmarks.timing import seconds
from fairsid import IsotonicLayer
from fairsid.calibration.calibrator import Calibrator

ROWS, MANY, POSITIONS = 65_536, 1_000_000, 24


def main() -> None:
    layer, logits = IsotonicLayer([POSITIONS]), (3 * torch.randn(ROWS) - 4).requires_grad_()
    contexts = torch.randint(POSITIONS, (ROWS, 1))

    def by_matrix() -> torch.Tensor:
        edges = layer.lower + layer.step * torch.arange(layer.buckets)
        spans, offsets = (logits[:, None] - edges).clamp(0, layer.step), layer.offsets[0]
        slopes, rows = softplus(layer.slopes + offsets[:, :-1]), contexts[:, 0]
        return (
            layer.lower
            + (spans * slopes.index_select(0, rows)).sum(1)
            + layer.bias
            + offsets[rows, -1]
        )

    ours = seconds(lambda: layer(logits, contexts).sum().backward(), 20)
    matrix = seconds(lambda: by_matrix().sum().backward(), 3)
    print(f"Forward and backward: {1000 * ours:.1f} ms; by matrix {1000 * matrix:.0f} ms")

    random = np.random.default_rng(0)
    scores, places = random.normal(size=(MANY, 1)), random.integers(1, POSITIONS + 1, MANY)
    columns = {"position": places, "device": random.choice(["phone", "tablet", "desk"], MANY)}
    clicks = {"click": random.random(MANY) < places**-0.8 / (1 + np.exp(-scores[:, 0]))}
    fitting = seconds(lambda: Calibrator.fit(scores, columns, clicks, 1), 1)
    print(f"Fitting {MANY:,} rows: {fitting:.1f} s")


if __name__ == "__main__":
    main()
