"""The default generative model: one input position for each item, a backbone, and the ID head."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from fairsid.model.backbone import CausalTransformer
from fairsid.model.head import IdHead
from fairsid.model.item_reader import ItemReader
from fairsid.model.language_model import LanguageModel
from fairsid.model.network import GenerativeModel, ModelSettings
from fairsid.tokenizer.tokenizer import CodedItems

MAX_ITEMS_PER_LEAF = 64
LARGE_CATALOGUE = 50_000


class ItemModel(GenerativeModel):
    kind = "item_model"
    item_tables = ("item_embeddings",)
    token_tables = ("token_embeddings", "head.prefixes", "head.outputs")

    def __init__(self, items: CodedItems, settings: ModelSettings, backbone: Any = None) -> None:
        generated, width = settings.generated_levels or _levels_to_generate(items), settings.width
        super().__init__(items, settings.model_copy(update={"generated_levels": generated}))
        self.item_embeddings = nn.Parameter(torch.zeros(len(items), width))
        self.text = nn.Linear(items.vectors.shape[1], width, bias=False)
        self.backbone = _new_backbone(settings) if backbone is None else backbone
        self.head = IdHead(width, generated, items.origins.shape[1])
        self.dense = nn.Linear(width, width)
        self.to(self.device)

    @classmethod
    def language_span(cls, items: CodedItems, settings: ModelSettings) -> int:
        return settings.history

    @property
    def is_large(self) -> bool:
        """Whether a step must avoid all work that grows with the catalogue."""
        return len(self.items) > LARGE_CATALOGUE

    @property
    def sparse_parameters(self) -> list[Tensor]:
        return [self.item_embeddings] if self.is_large else []

    @property
    def token_outputs(self) -> Tensor:
        return self.head.outputs

    def token_queries(self, contexts: Tensor, depth: int) -> Tensor:
        return self.head.queries(contexts, depth)

    def item_table(self, items: Tensor, kept: Tensor | float = 1) -> Tensor:
        table = super().item_table(items) + self.text(self.items.vectors[items])
        return table + embedding(items, self.item_embeddings, sparse=self.is_large) * kept

    def dense_queries(self, states: Tensor) -> Tensor:
        return super().dense_queries(self.dense(states))

    def reader(self, units: Tensor, norms: Tensor) -> ItemReader:
        return ItemReader(self.backbone, self.head, self.dense, units, norms)


def _new_backbone(settings: ModelSettings) -> nn.Module:
    width, span = settings.width, settings.history
    if settings.backbone:
        return LanguageModel.pretrained(settings.backbone, width, span)
    return CausalTransformer(width, settings.layers, settings.heads, settings.dropout, span)


def _levels_to_generate(items: CodedItems) -> int:
    levels, tokens = items.origins.shape
    enough = (n for n in range(1, levels) if len(items) <= MAX_ITEMS_PER_LEAF * tokens**n)
    return next(enough, levels)
