"""Learn relevance from outcomes that position bends, with an inference and an isotonic head."""

from collections.abc import Callable, Iterable

from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from fairsid.calibration.prior import PriorCurves, base_logit, minimise

# Slopes are held tighter than for a frozen score: items' own terms would bend to fit any wiggle.
CONTEXT_PRIOR = 1.0, 0.15, 0.02
ITERATIONS = 80

# From relevance logits [rows] to the negative log-likelihood of what was observed.
Observer = nn.Module


class TwoHeads(nn.Module):
    """`alpha * BCE(inference) + (1 - alpha) * BCE(isotonic)`, summed over the rows.

    The shared curve stays the identity. If it could steepen, relevance would slip its prior.
    """

    def __init__(self, sizes: list[int], contexts: Tensor, labels: Tensor, alpha: float) -> None:
        super().__init__()
        self.labels, self.alpha = labels.double(), alpha
        self.curves = PriorCurves(sizes, contexts, labels, base_logit(labels), CONTEXT_PRIOR)
        self.curves.shared.requires_grad_(False)

    def forward(self, relevance: Tensor) -> Tensor:
        inference, isotonic = (
            binary_cross_entropy_with_logits(logits, self.labels, reduction="sum")
            for logits in (relevance, self.curves(relevance, self.curves.curve_of))
        )
        return self.alpha * inference + (1 - self.alpha) * isotonic


def fit_relevance(
    relevance: Callable[[], Tensor], parameters: Iterable[Tensor], observer: Observer
) -> None:
    """Train `parameters`, which are standard normal under their prior, along with the observer."""
    minimise(lambda: observer(relevance()), [*parameters, *observer.parameters()], ITERATIONS)
