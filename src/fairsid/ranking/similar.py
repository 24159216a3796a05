"""The items that are most like one item."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fairsid.model.generator import Generator
from fairsid.ragged import Array
from fairsid.tokenizer.tree import runs

NEAREST_TOPICS, NEAR_PER_SLOT = 4, 20


class Likeness:
    """The mean of two cosines: of what was learnt, and of the vectors."""

    def __init__(self, generator: Generator, exact_up_to: int) -> None:
        self.generator, self.vectors = generator, generator.model.items.vectors
        self.exact = len(self.vectors) <= exact_up_to

    @torch.no_grad()
    def nearest(self, item: int, k: int, admitted: Array) -> tuple[Array, Array]:
        """At most k items, and their scores. admitted: [items] bool."""
        mask, tree = self.generator.tensor(admitted), self.generator.model.tree
        if not self.exact:  # First among the items of the nearest few topics.
            level, count = tree.levels[0], min(NEAREST_TOPICS, len(self._topics))
            topics = (self._topics @ self.vectors[item]).topk(count).indices
            near = tree.order[runs(level.start[topics], level.size[topics])[1]]
            if len(near := near[mask[near]]) >= NEAR_PER_SLOT * k:
                scores, places = self._to(item, near).topk(k)
                return near[places].cpu().numpy(), scores.cpu().numpy()
        scores = self._to(item, slice(None)).masked_fill_(~mask, -torch.inf)
        scores, items = scores.topk(min(k, int(admitted.sum())))
        return items.cpu().numpy(), scores.cpu().numpy()

    def _to(self, item: int, others: Tensor | slice) -> Tensor:
        units, lengths = self.generator.units, self._lengths
        learnt = units[others] @ units[item] / (lengths[others] * lengths[item])
        return (learnt + self.vectors[others] @ self.vectors[item]) / 2

    @cached_property
    def _lengths(self) -> Tensor:
        return self.generator.units.norm(dim=1).clamp(min=1e-12)  # Below 1 where borrowed.

    @cached_property
    def _topics(self) -> Tensor:
        return normalize(self.generator.model.tree.levels[0].total(self.vectors))
