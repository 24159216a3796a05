"""A frozen item model, from histories to prefixes. Only a backbone ever leaves the CPU."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fairsid.compiled import kernel
from fairsid.compiled.products import Linear, linear
from fairsid.hardware import upload
from fairsid.model.backbone import CausalTransformer
from fairsid.model.compiled_layers import CompiledTransformer, array_of, gelu, linear_of
from fairsid.model.head import TEMPERATURE, IdHead
from fairsid.ragged import Array, Ragged


class ItemReader:
    def __init__(
        self, backbone: nn.Module, head: IdHead, dense: nn.Linear, units: Tensor, norms: Tensor
    ) -> None:
        """units, norms: their product is the model's table of items."""
        self.backbone, self.units, self.norms, self.width = backbone, units, norms, units.shape[1]
        self.compiled = None
        if isinstance(backbone, CausalTransformer) and not units.is_cuda:
            self.compiled = CompiledTransformer.of(backbone), units.numpy(), norms.numpy()
        self.dense, self.prefixes = linear_of(dense), array_of(head.prefixes)
        self.steps = [(*linear_of(step[0]), *linear_of(step[2])) for step in head.steps]  # type: ignore[index]
        self.outputs = [*map(Linear.of, array_of(normalize(head.outputs, dim=-1)))]
        self.tokens = head.outputs.shape[1]

    def __call__(self, histories: Ragged) -> "HeadPrefixes":
        return HeadPrefixes(self, self._states(histories)[:, None])

    def _states(self, histories: Ragged) -> Array:
        items, lengths = histories.values[histories.indices()], histories.lengths
        if self.compiled:
            transformer, units, norms = self.compiled
            return transformer.last_states(units.take(items, 0) * norms[items], lengths.cumsum())
        if not len(items):
            return np.zeros((len(lengths), self.width), "f")
        arrays = items, (lengths.cumsum() - 1).clip(min=0)
        rows, lasts = (upload(torch.from_numpy(array), self.units.device) for array in arrays)
        inputs = self.units.index_select(0, rows).mul_(self.norms.index_select(0, rows))
        with torch.no_grad():
            states = self.backbone(inputs, torch.from_numpy(histories.places()[1]), lasts)
        return array_of(states.float()) * (lengths > 0)[:, None]


@dataclass(frozen=True)
class HeadPrefixes:
    """The backbone has run once, and each token only adds to its state."""

    reader: ItemReader
    contexts: Array  # [requests, prefixes, width]

    def __len__(self) -> int:
        return len(self.contexts)

    def dense_queries(self) -> Array:
        reader = self.reader
        return _as_query(linear(*reader.dense, self._rows), reader.width)

    def logits(self, depth: int) -> Array:
        reader = self.reader
        logits = _logits(self._rows, reader.steps[depth] + reader.outputs[depth])
        return logits[:, : reader.tokens].reshape(len(self), -1, reader.tokens)

    def extend(self, shorter: Array, depth: int, tokens: Array) -> "HeadPrefixes":
        contexts = self.contexts[np.arange(len(self))[:, None], shorter]
        return HeadPrefixes(self.reader, contexts + self.reader.prefixes[depth][tokens])

    def of_requests(self, rows: slice) -> "HeadPrefixes":
        return HeadPrefixes(self.reader, self.contexts[rows])

    @property
    def _rows(self) -> Array:
        return np.ascontiguousarray(self.contexts.reshape(-1, self.reader.width))


@kernel
def _as_query(values: Array, width: int) -> Array:
    """So that a product with a unit vector is a logit."""
    queries = np.empty((len(values), width), np.float32)
    for row in range(len(values)):
        squares = np.float32(1e-24)
        for at in range(width):
            squares += values[row, at] ** 2
        for at in range(width):
            queries[row, at] = values[row, at] / (np.sqrt(squares) * np.float32(TEMPERATURE))
    return queries


@kernel
def _logits(contexts: Array, layers: tuple[Array, ...]) -> Array:
    queries = linear(layers[2], layers[3], gelu(linear(layers[0], layers[1], contexts)))
    for row in range(len(contexts)):
        for at in range(contexts.shape[1]):
            queries[row, at] += contexts[row, at]
    return linear(layers[4], layers[5], _as_query(queries, contexts.shape[1]))
