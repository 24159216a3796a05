"""What both kinds of generative model share: a catalogue, its trie, token embeddings, storage."""

from copy import deepcopy
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, normalize

from fairsid.model.head import TEMPERATURE, token_offsets
from fairsid.model.language_model import LanguageModel
from fairsid.model.prefixes import Reader
from fairsid.settings import Settings
from fairsid.tensor_files import Stored, known_rows, load_tensors, save_tensors
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.tokenizer.tree import IdTree

# From the kind that a file names to its class, which is in the module of that name.
KINDS = {"item_model": "ItemModel", "token_model": "TokenModel"}


class ModelSettings(Settings):
    backbone: str | None = Field(
        None,
        min_length=1,
        description="A Hugging Face causal language model, by name or folder. null: a small "
        "transformer, trained from scratch.",
    )
    lora_rank: int = Field(16, ge=1, description="Rank of a language model's LoRA in stage one.")
    width: int = Field(128, ge=8, description="Width of embeddings and of the small transformer.")
    layers: int = Field(2, ge=1, description="Layers of the small transformer.")
    heads: int = Field(2, ge=1, description="Its attention heads. They must divide the width.")
    dropout: float = Field(0.4, ge=0, le=0.9, description="Its dropout rate.")
    history: int = Field(32, ge=1, le=1024, description="The model reads this many last events.")
    generated_levels: int | None = Field(
        None,
        ge=1,
        description="Levels generated before items are scored. null: from the catalogue's size.",
    )

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads and not self.backbone:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")
        return self


class GenerativeModel(nn.Module):
    """Built for one catalogue, on its device. `for_items` carries the weights to another."""

    kind: ClassVar[str]
    # The weights with a row for each item, and those with one for each token of a level.
    item_tables: ClassVar[tuple[str, ...]] = ()
    token_tables: ClassVar[tuple[str, ...]] = ("token_embeddings",)
    backbone: Any

    def __init__(self, items: CodedItems, settings: ModelSettings, backbone: Any = None) -> None:
        """A subclass takes the backbone, or makes one. settings: with `generated_levels` set."""
        super().__init__()
        self.items, self.settings, (levels, tokens) = items, settings, items.origins.shape
        self.tree = IdTree(items.codes[:, : settings.generated_levels], tokens)
        self.offsets = list(map(token_offsets, self.tree.levels, items.origins))
        self.token_embeddings = nn.Parameter(torch.randn(levels, tokens, settings.width) * 0.02)

    @classmethod
    def language_span(cls, items: CodedItems, settings: ModelSettings) -> int:
        """The most positions that a sequence takes in a language model."""
        raise NotImplementedError

    @property
    def token_outputs(self) -> Tensor:
        """[generated levels, tokens, width]."""
        raise NotImplementedError

    def token_queries(self, contexts: Tensor, depth: int) -> Tensor:
        return contexts

    def reader(self, units: Tensor, norms: Tensor) -> Reader:
        """For its weights as they are now. units, norms: their product is `item_table`."""
        raise NotImplementedError

    @property
    def sparse_parameters(self) -> list[Tensor]:
        """Those that a step updates only where it names them."""
        return []

    @property
    def is_compact(self) -> bool:
        return not isinstance(self.backbone, LanguageModel)

    @property
    def device(self) -> torch.device:
        return self.items.codes.device

    def token_rows(self, items: Tensor) -> Tensor:
        """[items, levels] where their tokens stand in `token_embeddings.flatten(0, 1)`."""
        levels, tokens, _ = self.token_embeddings.shape
        return self.items.codes[items] + tokens * torch.arange(levels, device=self.device)

    def item_table(self, items: Tensor, kept: Tensor | float = 1) -> Tensor:
        """[items, width]. kept: [items, 1] 0 where an item's own embedding, if any, is hidden."""
        table = self.token_embeddings.flatten(0, 1)
        return embedding_bag(self.token_rows(items), table, mode="sum")

    def dense_queries(self, states: Tensor) -> Tensor:
        """Their dot product with a unit item vector is the dense logit."""
        return normalize(states.float()) / TEMPERATURE

    def for_items(self, items: CodedItems, known: Tensor | None = None) -> "GenerativeModel":
        """The same weights, and the very same backbone, on another or a rebalanced catalogue.

        known: [items] each item's index in this model, or -1. By default, ours come first.
        A new item has no item embedding, and a new token is a copy of its codeword's.
        """
        if known is None:
            known = torch.arange(len(items))
            known[len(self.items) :] = -1
        weights, origins = self.state_dict(), items.origins
        weights = {
            name: tensor for name, tensor in weights.items() if not name.startswith("backbone.")
        }
        for name in self.item_tables:
            weights[name] = known_rows(weights[name], known.to(self.device))
        if not torch.equal(origins.cpu(), self.items.origins.cpu()):
            for name in self.token_tables:
                levels = torch.arange(len(weights[name]), device=self.device)
                weights[name] = weights[name][levels[:, None], origins[levels].clamp(min=0)]
        with torch.random.fork_rng([]):  # It must not disturb the caller's seed.
            model = type(self)(items, self.settings, self.backbone)
        model.load_state_dict(weights, strict=False)
        return model.eval()

    def with_own_backbone(self) -> Self:
        """Ready to be trained, with no effect on the model that it came from."""
        self.backbone = deepcopy(self.backbone)
        return self.requires_grad_()

    def save(self, path: Path) -> None:
        tensors, facts = self.stored()
        save_tensors(path, tensors, **facts)

    def stored(self) -> Stored:
        items = {f"items.{name}": tensor for name, tensor in self.items.tensors().items()}
        config = self.backbone.config if isinstance(self.backbone, LanguageModel) else None
        facts = {
            "kind": self.kind,
            "settings": self.settings.model_dump(),
            "language_model": config,
        }
        return self.state_dict() | items, facts

    @staticmethod
    def load(path: Path, device: torch.device) -> "GenerativeModel":
        return GenerativeModel.restore(load_tensors(path), device)

    @staticmethod
    def restore(stored: Stored, device: torch.device) -> "GenerativeModel":
        weights, facts = dict(stored[0]), stored[1]
        names = [name for name in weights if name.startswith("items.")]
        items = CodedItems(**{name.removeprefix("items."): weights.pop(name) for name in names})
        settings = ModelSettings(**facts["settings"])
        name = KINDS[module := facts.get("kind", "item_model")]
        kind = getattr(import_module(f"{__package__}.{module}"), name)
        with torch.random.fork_rng([]):
            backbone = None
            if config := facts.get("language_model"):  # It is built with no download.
                span = kind.language_span(items, settings)
                backbone = LanguageModel.untrained(config, settings.width, span)
            model = kind(items.to(device), settings, backbone)
        model.load_state_dict(weights)
        return model.eval()
