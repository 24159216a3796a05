"""The generative model: one input position for each item, a backbone, and the ID head."""

from pathlib import Path
from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, normalize

from fairsid.model.backbone import CausalTransformer
from fairsid.model.head import TEMPERATURE, IdHead, token_offsets
from fairsid.settings import Settings
from fairsid.tensor_files import load_tensors, save_tensors
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.tokenizer.tree import IdTree

MAX_ITEMS_PER_LEAF = 64
TOKEN_TABLES = ("token_embeddings", "head.prefixes", "head.outputs")


class ModelSettings(Settings):
    width: int = Field(128, ge=8, description="Width of embeddings and of the transformer.")
    layers: int = Field(2, ge=1, description="Transformer layers.")
    heads: int = Field(2, ge=1, description="Attention heads. They must divide the width.")
    dropout: float = Field(0.4, ge=0, le=0.9, description="Dropout rate.")
    history: int = Field(32, ge=1, le=1024, description="The model reads this many last events.")
    generated_levels: int | None = Field(
        None,
        ge=1,
        description="Levels generated before items are scored. null: from the catalogue's size.",
    )

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")
        return self


class GenerativeModel(nn.Module):
    """Built for one catalogue, on its device. `for_items` carries the weights to another."""

    def __init__(self, items: CodedItems, settings: ModelSettings) -> None:
        super().__init__()
        (levels, tokens), width = items.origins.shape, settings.width
        generated = settings.generated_levels or _levels_to_generate(items)
        self.items = items
        self.settings = settings.model_copy(update={"generated_levels": generated})
        self.tree = IdTree(items.codes[:, :generated], tokens)
        self.offsets = list(map(token_offsets, self.tree.levels, items.origins))

        self.token_embeddings = nn.Parameter(torch.randn(levels, tokens, width) * 0.02)
        self.item_embeddings = nn.Parameter(torch.zeros(len(items), width))
        self.text = nn.Linear(items.vectors.shape[1], width, bias=False)
        self.backbone = CausalTransformer(
            width, settings.layers, settings.heads, settings.dropout, settings.history
        )
        self.head = IdHead(width, generated, tokens)
        self.dense = nn.Linear(width, width)
        self.to(self.device)

    @property
    def device(self) -> torch.device:
        return self.items.codes.device

    def item_table(self, items: Tensor | slice = slice(None), item_dropout: float = 0) -> Tensor:
        """[items, width]. Dropping item embeddings teaches the model to place new items."""
        levels, tokens, _ = self.token_embeddings.shape
        rows = self.items.codes[items] + tokens * torch.arange(levels, device=self.device)
        table = embedding_bag(rows, self.token_embeddings.flatten(0, 1), mode="sum")
        table = table + self.text(self.items.vectors[items])
        kept = torch.ones_like(table[:, :1])
        if item_dropout:
            kept.bernoulli_(1 - item_dropout)
        return table.addcmul(self.item_embeddings[items], kept)

    def dense_queries(self, states: Tensor) -> Tensor:
        """Their dot product with a unit item vector is the dense logit."""
        return normalize(self.dense(states).float()) / TEMPERATURE

    def for_items(self, items: CodedItems, known: Tensor | None = None) -> "GenerativeModel":
        """The same weights on another catalogue, or on the same one rebalanced.

        known: [items] each item's index in this model, or -1. By default, ours come first.
        A new item has no item embedding, and a new token is a copy of its codeword's.
        """
        if known is None:
            known = torch.arange(len(items))
            known[len(self.items) :] = -1
        weights, origins = self.state_dict(), items.origins
        old = weights["item_embeddings"]
        weights["item_embeddings"] = torch.cat([old, torch.zeros_like(old[:1])])[known]
        if origins.shape != self.items.origins.shape:
            for name in TOKEN_TABLES:
                levels = torch.arange(len(weights[name]), device=self.device)
                weights[name] = weights[name][levels[:, None], origins[levels].clamp(min=0)]
        return _with_weights(items, self.settings, weights)

    def save(self, path: Path) -> None:
        items = {f"items.{name}": tensor for name, tensor in self.items.tensors().items()}
        save_tensors(path, self.state_dict() | items, settings=self.settings.model_dump())

    @staticmethod
    def load(path: Path, device: torch.device) -> "GenerativeModel":
        weights, facts = load_tensors(path)
        names = [name for name in weights if name.startswith("items.")]
        items = CodedItems(**{name.removeprefix("items."): weights.pop(name) for name in names})
        return _with_weights(items.to(device), ModelSettings(**facts["settings"]), weights)


def _with_weights(
    items: CodedItems, settings: ModelSettings, weights: dict[str, Tensor]
) -> GenerativeModel:
    with torch.random.fork_rng([]):  # Loading a model must not disturb the caller's seed.
        model = GenerativeModel(items, settings)
    model.load_state_dict(weights)
    return model.eval()


def _levels_to_generate(items: CodedItems) -> int:
    levels, tokens = items.origins.shape
    enough = (n for n in range(1, levels) if len(items) <= MAX_ITEMS_PER_LEAF * tokens**n)
    return next(enough, levels)
