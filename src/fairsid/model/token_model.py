"""The papers' generative model: a causal language model whose vocabulary is the ID tokens.

It reads a history token by token and generates every level. One embedding is a token's input and
its output.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, normalize

from fairsid.errors import InputError
from fairsid.hardware import upload
from fairsid.model.head import token_logits
from fairsid.model.language_model import LanguageModel, Memory
from fairsid.model.network import GenerativeModel, ModelSettings
from fairsid.model.prefixes import Reader
from fairsid.ragged import Array, Ragged
from fairsid.tokenizer.tokenizer import CodedItems


class TokenModel(GenerativeModel):
    kind = "token_model"

    def __init__(self, items: CodedItems, settings: ModelSettings, backbone: Any = None) -> None:
        super().__init__(
            items, settings.model_copy(update={"generated_levels": len(items.origins)})
        )
        if backbone is None:
            backbone = _new_backbone(settings, self.language_span(items, settings))
            _require_shared_histories(backbone.eval(), settings.width)
        self.backbone = backbone
        self.to(self.device)

    @classmethod
    def language_span(cls, items: CodedItems, settings: ModelSettings) -> int:
        return (settings.history + 1) * len(items.origins)

    @property
    def token_outputs(self) -> Tensor:
        return self.token_embeddings

    def embedded(self, items: Tensor) -> Tensor:
        """[..., levels, width]."""
        return embedding(self.token_rows(items), self.token_embeddings.flatten(0, 1))

    def reader(self, units: Tensor, norms: Tensor) -> Reader:
        return self._prefixes

    @torch.no_grad()
    def _prefixes(self, histories: Ragged) -> "TokenPrefixes":
        lengths, (rows, places) = histories.lengths, histories.places()
        padded = np.zeros((len(lengths), lengths.max(initial=1)), np.int64)
        padded[rows, places] = histories.values[histories.indices()]
        items, ends = (
            upload(torch.from_numpy(array), self.device)
            for array in (padded, lengths * len(self.offsets))
        )
        inputs = self.embedded(items).flatten(1, 2)
        columns = torch.arange(inputs.shape[1], device=self.device)
        positions = columns.expand(len(items), -1)
        causal = (columns <= columns[:, None]).expand(len(items), -1, -1)
        states, memory = self.backbone.go_on(inputs, positions, causal, [])
        contexts = states[torch.arange(len(items)), ends - 1] * (ends > 0)[:, None]
        return TokenPrefixes(
            self, contexts[:, None], ends, (columns < ends[:, None])[:, None], memory
        )


@dataclass(frozen=True)
class TokenPrefixes:
    """A request's prefixes lie in one row, so its history's keys and values are held once."""

    model: TokenModel
    contexts: Tensor
    ends: Tensor  # [requests] the position of an ID's first token.
    visible: Tensor  # [requests, prefixes, remembered] the history, and the prefix's own tokens.
    memory: Memory

    def __len__(self) -> int:
        return len(self.contexts)

    @torch.no_grad()
    def dense_queries(self) -> Array:
        return self.model.dense_queries(self.contexts[:, 0]).cpu().numpy()

    @torch.no_grad()
    def logits(self, depth: int) -> Array:
        units = normalize(self.model.token_outputs[depth])
        return token_logits(self.contexts, units).cpu().numpy()

    @torch.no_grad()
    def extend(self, shorter: Array, depth: int, tokens: Array) -> "TokenPrefixes":
        device, count = self.contexts.device, shorter.shape[1]
        rows = torch.arange(len(self), device=device)[:, None]
        beams, codes = (upload(torch.from_numpy(its), device) for its in (shorter, tokens))
        itself = torch.eye(count, dtype=torch.bool, device=device)
        visible = torch.cat([self.visible[rows, beams], itself.expand(len(rows), -1, -1)], 2)
        inputs = embedding(codes, self.model.token_embeddings[depth])
        positions = (self.ends + depth)[:, None].expand(-1, count)
        contexts, memory = self.model.backbone.go_on(inputs, positions, visible, self.memory)
        return TokenPrefixes(self.model, contexts, self.ends, visible, memory)

    def of_requests(self, rows: slice) -> "TokenPrefixes":
        memory = [(keys[rows], values[rows]) for keys, values in self.memory]
        parts = self.contexts[rows], self.ends[rows], self.visible[rows]
        return TokenPrefixes(self.model, *parts, memory)


def _new_backbone(settings: ModelSettings, span: int) -> LanguageModel:
    if settings.backbone:
        return LanguageModel.pretrained(settings.backbone, settings.width, span)
    config = {
        "model_type": "gpt_neox",
        "vocab_size": 3,
        "hidden_size": settings.width,
        "intermediate_size": 2 * settings.width,
        "num_hidden_layers": settings.layers,
        "num_attention_heads": settings.heads,
        "hidden_dropout": settings.dropout,
        "max_position_embeddings": span,
    }
    return LanguageModel.untrained(config, settings.width, span)


@torch.no_grad()
def _require_shared_histories(backbone: LanguageModel, width: int) -> None:
    """Tried out: the second of two tokens after one history must not see the first."""
    inputs = torch.randn(1, 4, width, generator=torch.Generator().manual_seed(0))
    wanted, positions = (
        backbone(inputs[0, [0, 1, 3]], torch.arange(3))[-1],
        torch.tensor([[0, 1, 2, 2]]),
    )
    visible = torch.ones(1, 4, 4, dtype=torch.bool).tril()
    visible[0, 3, 2] = False
    try:
        memory = backbone.go_on(inputs[:, :2], positions[:, :2], visible[:, :2, :2], [])[1]
        found = backbone.go_on(inputs[:, 2:], positions[:, 2:], visible[:, 2:], memory)[0][0, -1]
        # GPT-Neo's window counts the memory's columns, which only a wide beam would show.
        local = "local" in backbone.config.get("attention_layers", ())
        if not local and (found - wanted).norm() <= 1e-4 * wanted.norm():
            return
    except (TypeError, ValueError, RuntimeError, AttributeError, IndexError):
        pass
    raise InputError(
        f'A model of the type "{backbone.config["model_type"]}" cannot let its beams share a '
        "history, since it does not follow an attention mask and given positions. That is so with "
        "ALiBi, GPT-Neo's local attention and recurrent layers."
        "\nChoose another model.backbone, or recipe=default."
    )
