"""A frozen generative model, with everything that does not depend on the request worked out."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fairsid.hardware import upload
from fairsid.model.head import token_offsets
from fairsid.model.network import GenerativeModel
from fairsid.model.new_items import fill_cold_items
from fairsid.model.pairs import pair_dots, row_log_softmax
from fairsid.ragged import Array, Ragged
from fairsid.tokenizer.tree import IdTree

ITEMS_PER_CHUNK, LANDMARKS = 2**15, 512


class Generator:
    """It generates only trained items, so the rest of the catalogue changes no probability."""

    @torch.no_grad()
    def __init__(
        self, model: GenerativeModel, hidden: Array | None = None, fills_cold_items: bool = True
    ) -> None:
        """hidden: [items] bool. These count as untrained."""
        self.model, self.device, items = model, model.device, model.items
        self.counts = items.counts.cpu().numpy() * (1 if hidden is None else ~hidden)
        is_trained = self.tensor(self.counts > 0)
        self.units = torch.empty_like(model.item_embeddings)
        for chunk in torch.arange(len(items), device=self.device).split(ITEMS_PER_CHUNK):
            self.units[chunk] = model.item_table(chunk, is_trained[chunk, None])
        self.norms = self.units.norm(dim=1, keepdim=True).clamp(min=1e-12)
        self.units /= self.norms
        if fills_cold_items:
            fill_cold_items(items, is_trained, self.units)
        self.trained = is_trained.nonzero()[:, 0]
        self.member = is_trained.cumsum(0).sub_(1).masked_fill_(~is_trained, -1)  # Of `trained`.
        self.tree = IdTree(items.codes[self.trained, : len(model.offsets)], items.origins.shape[1])
        self.offsets = list(map(token_offsets, self.tree.levels, items.origins))
        self.token_units = normalize(model.head.outputs, dim=-1)

    def tensor(self, array: Array) -> Tensor:
        return upload(torch.from_numpy(array), self.device)

    @cached_property
    def landmarks(self) -> Tensor:
        """A fixed sample of the trained items, since items are in a shuffled order."""
        return self.units[self.trained[:LANDMARKS]]

    @torch.no_grad()
    def states(self, histories: Ragged) -> Tensor:
        """[requests, width], 0 for an empty history."""
        window = histories.last(self.model.settings.history)
        lengths, items = window.lengths, self.tensor(window.values[window.indices()])
        if not len(items):
            return self.units.new_zeros(len(window), self.units.shape[1])
        inputs = self.units.index_select(0, items).mul_(self.norms.index_select(0, items))
        lasts, places = self.tensor((lengths.cumsum() - 1).clip(min=0)), window.places()[1]
        states = self.model.backbone(inputs, torch.from_numpy(places), lasts)
        return states if lengths.all() else states * self.tensor(lengths > 0)[:, None]

    def token_log_probs(self, contexts: Tensor, depth: int, parents: Tensor) -> Tensor:
        offsets = self.offsets[depth][parents]
        return self.model.head.token_log_probs(contexts, depth, offsets, self.token_units)

    @torch.no_grad()
    def leaf_log_probs(self, states: Tensor, rows: Tensor, members: Tensor) -> Tensor:
        """[pairs] log-probability of generating the item's tokens."""
        contexts, parents, beams = states, rows.new_zeros(len(states)), rows
        total = states.new_zeros(len(rows))
        for depth, level in enumerate(self.tree.levels):
            nodes = level.node_of[members]
            total += self.token_log_probs(contexts, depth, parents)[beams, level.token[nodes]]
            if level is not self.tree.levels[-1]:
                keys, longer = (beams * len(level.size) + nodes).unique(return_inverse=True)
                parents, beams = keys % len(level.size), longer
                shorter = contexts[keys // len(level.size)]
                contexts = self.model.head.extend(shorter, depth, level.token[parents])
        return total

    @torch.no_grad()
    def sibling_log_probs(self, queries: Tensor, rows: Tensor, members: Tensor) -> Tensor:
        """[pairs] log-probability of the item among those that share its generated tokens."""
        last = self.tree.levels[-1]
        keys, pair = (rows * len(last.size) + last.node_of[members]).unique(return_inverse=True)
        leaves = keys % len(last.size)
        group, siblings = self.tree.items_under(leaves)
        owners = (keys // len(last.size))[group]
        logits = pair_dots(queries, self.units, owners, self.trained[siblings])
        firsts = last.size[leaves].cumsum(0) - last.size[leaves] - last.start[leaves]
        return row_log_softmax(logits, group, len(keys))[firsts[pair] + self.tree.place[members]]
