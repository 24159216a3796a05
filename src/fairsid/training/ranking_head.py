"""Train the ranking head on impressions, in two steps that each use the two heads.

First each item's own appeal, from the training impressions. Then the weights on the generative
model's outputs, from validation impressions only, whose clicks that model has never seen.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from fairsid.calibration.contexts import POPULARITY, Contexts
from fairsid.calibration.examples import Examples, shown, shown_features
from fairsid.calibration.prior import base_logit
from fairsid.calibration.two_heads import Observer, TwoHeads, fit_relevance
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part
from fairsid.model.ranking_head import RankingHead
from fairsid.model.scorer import Scorer

MAX_TRAINING_LISTS = 50_000
# Prior deviations, in logits: of an item's own term, of its text's, and of a feature's.
ITEM_PRIOR, TEXT_PRIOR, FEATURE_PRIOR = 0.5, 0.5, 0.2

ObserverFactory = Callable[[Examples, Tensor], Observer]


def two_heads(alpha: float) -> ObserverFactory:
    def observer(examples: Examples, labels: Tensor) -> Observer:
        # Popularity is part of an item's relevance, so the isotonic head must not explain it.
        columns = {name: c for name, c in examples.contexts.items() if name != POPULARITY}
        contexts = Contexts.of(columns)
        return TwoHeads(contexts.sizes, contexts.encode(columns, len(labels)), labels, alpha)

    return observer


def fit_ranking_head(
    scorer: Scorer, dataset: Dataset, outcomes: list[str], observer: ObserverFactory
) -> RankingHead:
    training, held_out = (
        shown(dataset, Part.TRAIN, limit=MAX_TRAINING_LISTS),
        shown(dataset, Part.TUNE),
    )
    vectors = scorer.model.items.vectors.cpu().double()
    features = shown_features(scorer, dataset, held_out).cpu().double()
    appeals = [fit_appeal(vectors, training, name, observer) for name in outcomes]
    text, items = (torch.stack(parts, 1) for parts in zip(*appeals, strict=True))

    # A rare outcome borrows from the others: it may lean on any outcome's appeal.
    inputs = torch.cat([features, (vectors @ text + items)[held_out.item]], 1)
    mean, scale = inputs.mean(0), FEATURE_PRIOR / inputs.std(0).clamp(min=0.05)
    fits = [_fit_weights((inputs - mean) * scale, held_out, name, observer) for name in outcomes]
    weights, bias = (torch.stack(parts, -1) for parts in zip(*fits, strict=True))
    weights = weights * scale[:, None]
    on_features, on_appeal = weights.split([features.shape[1], len(outcomes)])
    parts = on_features, text @ on_appeal, items @ on_appeal, bias - mean @ weights
    return RankingHead(*(part.float() for part in parts)).to(scorer.model.device)


def fit_appeal(
    vectors: Tensor, examples: Examples, outcome: str, observer: ObserverFactory
) -> tuple[Tensor, Tensor]:
    """Weights [dimensions] on the item's vector, and each item's own term [items]."""
    labels, item = torch.tensor(examples.labels[outcome]), torch.tensor(examples.item)
    text, own, bias = (vectors.new_zeros(n, requires_grad=True) for n in (*vectors.shape[::-1], 1))
    base = base_logit(labels)

    def relevance() -> Tensor:
        return (TEXT_PRIOR * vectors @ text + ITEM_PRIOR * own).index_select(0, item) + bias + base

    if len(labels):
        fit_relevance(relevance, (text, own, bias), observer(examples, labels))
    return TEXT_PRIOR * text.detach(), ITEM_PRIOR * own.detach()


def _fit_weights(
    inputs: Tensor, examples: Examples, outcome: str, observer: ObserverFactory
) -> tuple[Tensor, Tensor]:
    labels = torch.tensor(examples.labels[outcome])
    weights, bias = (
        inputs.new_zeros(shape, requires_grad=True) for shape in (inputs.shape[1:], ())
    )
    base = base_logit(labels)
    fit_relevance(
        lambda: inputs @ weights + bias + base, (weights, bias), observer(examples, labels)
    )
    return weights.detach(), bias.detach() + base
