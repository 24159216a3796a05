"""CRAB's tree regularizer, which pulls sibling tokens toward their mean."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fairsid.model.head import TEMPERATURE
from fairsid.model.network import GenerativeModel
from fairsid.training.generator.kinds import kind_of

OUTPUTS = 5  # What the outputs' term weighs beside the embeddings'.


class Siblings:
    """A level's tokens, grouped by the token above. Only parents with several children count."""

    def __init__(self, parents: Tensor, tokens: Tensor) -> None:
        """parents, tokens: [items]."""
        held = torch.zeros(int(parents.max()) + 1, int(tokens.max()) + 1, device=tokens.device)
        held[parents, tokens] = 1
        held = held[held.sum(1) > 1]
        self.shares, self.used = held / held.sum(1, keepdim=True), tokens.unique()

    def spread(self, values: Tensor) -> Tensor:
        """The children's mean squared distance to their mean, averaged over the parents.

        values: [tokens, dimensions].
        """
        values = values[: self.shares.shape[1]]
        values = values - values.detach()[self.used].mean(0)  # So that no digits cancel.
        squares, means = self.shares @ values.square().sum(1), self.shares @ values
        return (squares.sum() - means.square().sum()) / max(1, len(means))


class TreeRegularizer:
    """On the tokens' embeddings, and on their outputs.

    The embeddings' spread is divided by the level's variance, so nothing is gained by pulling a
    whole level onto one point. A generated token's output is its logit, averaged over the step's
    targets. That is where popularity lies, and what suits one user is left alone.
    """

    def __init__(self, model: GenerativeModel, weight: float) -> None:
        self.model, self.weight, codes = model, weight, model.items.codes.T
        self.levels = list(map(Siblings, [0 * codes[0], *codes], codes))

    def __call__(self, queries: list[Tensor]) -> Tensor:
        """queries: for each generated level, [targets, width]."""
        loss, model = queries[0].new_zeros((), dtype=torch.float32), self.model
        # The root's children are the whole level, whose spread is its variance.
        for siblings, table in zip(self.levels[1:], model.token_embeddings[1:], strict=True):
            variance = table.index_select(0, siblings.used).var(0, correction=0).sum()
            loss = loss + siblings.spread(table) / (variance + 1e-12) / (len(self.levels) - 1)
        for siblings, table, asked in zip(self.levels, model.token_outputs, queries, strict=False):
            # A mean's noise would add to its spread, and more so in a small shard. That of the two
            # halves' sum, less that of their difference, is free of it.
            halves = [half.mean(0) for half in normalize(asked.float()).chunk(2)]
            both = torch.stack([halves[0] + halves[-1], halves[0] - halves[-1]], 1) / 2
            agreed, noise = (normalize(table) @ both / TEMPERATURE).chunk(2, 1)
            loss = loss + OUTPUTS * (siblings.spread(agreed) - siblings.spread(noise))
        return self.weight * loss


def carried_on(model: GenerativeModel, weight: float) -> TreeRegularizer | None:
    """For training after stage two, which would otherwise undo it. Under a ranker it can lapse."""
    return TreeRegularizer(model, weight) if weight and kind_of(model).stands_alone else None
