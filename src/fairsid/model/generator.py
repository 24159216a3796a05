"""A frozen generative model, with everything that does not depend on the request worked out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fairsid.compiled.products import Linear, linear
from fairsid.hardware import upload
from fairsid.model.head import token_offsets
from fairsid.model.network import GenerativeModel
from fairsid.model.new_items import fill_cold_items
from fairsid.model.pairs import pair_dots, row_log_softmax
from fairsid.model.prefixes import Prefixes
from fairsid.model.rounded import Rounded
from fairsid.ragged import Array, Ragged
from fairsid.threads import shared_property
from fairsid.tokenizer.tree import IdTree

ITEMS_PER_CHUNK, LANDMARKS = 2**15, 512
MAX_ATTENDED = 2**24  # Pairs of prefixes in one call, which bounds a language model's memory.


class Level(NamedTuple):
    """A level of the trie, where the search runs."""

    children: Array
    node_of: Array
    parent: Array
    token: Array
    start: Array
    size: Array
    offsets: Array  # [parents, tokens] to the logits.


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
        self.units = model.token_embeddings.new_empty(len(items), model.settings.width)
        for chunk in torch.arange(len(items), device=self.device).split(ITEMS_PER_CHUNK):
            self.units[chunk] = model.item_table(chunk, is_trained[chunk, None])
        self.norms = self.units.norm(dim=1, keepdim=True).clamp(min=1e-12)
        self.units /= self.norms
        if fills_cold_items:
            fill_cold_items(items, is_trained, self.units)
        self.trained = np.flatnonzero(self.counts)
        self.member = np.where(self.counts > 0, np.cumsum(self.counts > 0) - 1, -1)  # Of `trained`.
        self.tree = IdTree(items.codes[is_trained, : len(model.offsets)], items.origins.shape[1])
        self.order, self.levels = self.tree.order.cpu().numpy(), []
        for level, origins in zip(self.tree.levels, items.origins, strict=False):
            parts = vars(level) | {"offsets": token_offsets(level, origins)}
            self.levels.append(Level(**{name: its.cpu().numpy() for name, its in parts.items()}))
        self._read = model.reader(self.units, self.norms)

    def tensor(self, array: Array) -> Tensor:
        return upload(torch.from_numpy(array), self.device)

    @shared_property
    def unit_rows(self) -> Array:
        """`units`, where the sources and features run."""
        return self.units.cpu().numpy()

    @shared_property
    def vector_rows(self) -> Array:
        return np.ascontiguousarray(self.model.items.vectors.cpu().numpy(), "f")

    @shared_property
    def rounded_units(self) -> Rounded:
        return Rounded(self.unit_rows, self.trained)

    @shared_property
    def rounded_vectors(self) -> Rounded:
        return Rounded(self.vector_rows, self.trained)

    def log_totals(self, queries: Array) -> Array:
        """[requests] an estimate of the log-sum-exp of the dense logits, which are bounded."""
        count = min(LANDMARKS, len(self.trained))
        terms = np.exp(linear(*self._landmarks, queries)[:, :count])
        return np.log(terms.sum(1) * (len(self.trained) / count))

    @shared_property
    def _landmarks(self) -> Linear:
        """A fixed sample of the trained items, since items are in a shuffled order."""
        return Linear.of(self.unit_rows[self.trained[:LANDMARKS]])

    def prefixes(self, histories: Ragged) -> Prefixes:
        """Each request's empty prefix. Its context is the user's state, 0 with no history."""
        return self._read(histories.last(self.model.settings.history))

    def token_log_probs(self, prefixes: Prefixes, depth: int, nodes: Array) -> Array:
        """[requests, prefixes, tokens]. nodes: [requests, prefixes] those of the level above."""
        logits = prefixes.logits(depth) + self.levels[depth].offsets.take(nodes, 0)
        logits -= np.log(np.exp(logits).sum(2, keepdims=True))
        return logits

    def groups(self, start: Prefixes, width: int) -> Iterator[tuple[int, Prefixes]]:
        """Runs of requests that can each have so many prefixes at once, with their first rows."""
        size = max(1, MAX_ATTENDED // (width * len(self.tree.levels)) ** 2)
        for first in range(0, len(start), size):
            yield first, start.of_requests(slice(first, first + size))

    def leaf_log_probs(self, start: Prefixes, rows: Array, members: Array) -> Array:
        """[pairs] log-probability of generating the item's tokens. They are sorted by row."""
        if not len(rows):
            return np.zeros(0, "f")
        if len(self.tree.levels) == 1:
            return self._leaf_log_probs(start, rows, members)
        parts = []
        for first, group in self.groups(start, int(np.bincount(rows).max())):
            own = slice(*rows.searchsorted([first, first + len(group)]))
            if own.start < own.stop:
                parts.append(self._leaf_log_probs(group, rows[own] - first, members[own]))
        return np.concatenate(parts)

    def _leaf_log_probs(self, prefixes: Prefixes, rows: Array, members: Array) -> Array:
        """A request's items that share a prefix share its beam."""
        requests, total = len(prefixes), np.zeros(len(rows), "f")
        held, beams = np.zeros((requests, 1), np.int64), np.zeros_like(rows)
        for depth, (_, node_of, _, token, *_) in enumerate(self.levels):
            log_probs = self.token_log_probs(prefixes, depth, held)
            total += log_probs[rows, beams, token[nodes := node_of[members]]]
            if depth + 1 < len(self.levels):
                keys, longer = np.unique(rows * len(token) + nodes, return_inverse=True)
                longer -= keys.searchsorted(rows * len(token))
                held, shorter = np.zeros((2, requests, longer.max() + 1), np.int64)
                held[rows, longer], shorter[rows, longer], beams = nodes, beams, longer
                prefixes = prefixes.extend(shorter, depth, token[held])
        return total

    @shared_property
    def log_sizes(self) -> Array:
        """[trained items] of the number that have the item's generated tokens."""
        return np.log(self.levels[-1].size, dtype="f")[self.levels[-1].node_of]

    @shared_property
    def log_shares(self) -> Array:
        """[trained items] of the training events of all that have the item's generated tokens."""
        counts, leaves = self.counts[self.trained], self.levels[-1].node_of
        return np.log(counts / np.bincount(leaves, counts)[leaves]).astype("f")

    @torch.no_grad()
    def sibling_log_probs(self, queries: Array, rows: Array, members: Array) -> Array:
        """[pairs] log-probability of the item among those that share its generated tokens."""
        last, (vectors, owner, own) = (
            self.tree.levels[-1],
            map(self.tensor, (queries, rows, members)),
        )
        keys, pair = (owner * len(last.size) + last.node_of[own]).unique(return_inverse=True)
        leaves = keys % len(last.size)
        group, siblings = self.tree.items_under(leaves)
        owners = (keys // len(last.size))[group]
        logits = pair_dots(vectors, self.units, owners, self.tensor(self.trained)[siblings])
        firsts = last.size[leaves].cumsum(0) - last.size[leaves] - last.start[leaves]
        log_probs = row_log_softmax(logits, group, len(keys))
        return log_probs[firsts[pair] + self.tree.place[own]].cpu().numpy()
