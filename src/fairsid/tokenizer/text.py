"""Item text to vectors, with a Hugging Face encoder and a cache."""

import logging
from hashlib import sha256
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from fairsid.errors import InputError
from fairsid.files import replacing
from fairsid.hardware import mixed_precision, pick_device
from fairsid.pretrained import loading
from fairsid.progress import track
from fairsid.ragged import Array, Ragged
from fairsid.settings import DeviceName, Settings
from fairsid.shards.work import Spread
from fairsid.tensor_files import load_tensors, save_tensors
from fairsid.tokenizer.vectors import FROM_TEXT, REVISION, ItemVectors

BATCH, BATCHES_PER_SHARD, SAMPLED_TEXTS = 64, 8, 5000
LATIN = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The larger one is taken if, in this share of the texts, that share of the letters is not Latin.
MIN_OTHER_TEXTS, MIN_OTHER_LETTERS = 0.02, 0.1
MAX_ILLEGIBLE_TEXTS, MAX_UNKNOWN_TOKENS = 0.2, 0.3

logger = logging.getLogger(__name__)


class EmbedSettings(Settings):
    model: str = Field(
        "auto",
        min_length=1,
        description="Text encoder: a Hugging Face name or a folder. Its outputs are mean-pooled. "
        "auto: one that reads the catalogue's script.",
    )
    max_tokens: int = Field(128, ge=8, description="An item's text is cut to this many tokens.")

    @classmethod
    def of_space(cls, space: str) -> Self:
        """Those that made these vectors."""
        model, _, rest = space.removeprefix(FROM_TEXT).rpartition(":")
        return cls(model=model, max_tokens=int(rest.partition(REVISION)[0]))

    @property
    def space(self) -> str:
        """Less the revision, which only the weights tell."""
        return f"{FROM_TEXT}{self.model}:{self.max_tokens}"

    def for_texts(self, texts: pa.ChunkedArray) -> Self:
        if self.model != "auto":
            return self
        others, letters = (
            pc.count_substring_regex(texts[:: len(texts) // SAMPLED_TEXTS + 1], pattern).to_numpy()
            for pattern in (r"[^\PL\p{Latin}]", r"\pL")
        )
        share = (others > MIN_OTHER_LETTERS * letters).mean()
        return self.model_copy(
            update={"model": MULTILINGUAL if share >= MIN_OTHER_TEXTS else LATIN}
        )


DEFAULTS = EmbedSettings(), EmbedSettings(model=LATIN)


def text_vectors(
    texts: pa.ChunkedArray,
    settings: EmbedSettings,
    cache: Path | None,
    device: torch.device,
    spread: Spread = map,
) -> ItemVectors:
    """texts: of which at least one is not empty. With a cache, they are a whole catalogue's."""
    described = pc.not_equal(texts, "").to_numpy()
    settings = settings.for_texts(texts := texts.filter(described))
    known = embed_texts(texts.to_pylist(), settings, cache, device, spread)
    return ItemVectors.of_some(described, known.values, known.space)


def embed_texts(
    texts: list[str],
    settings: EmbedSettings,
    cache: Path | None,
    device: torch.device,
    spread: Spread = map,
) -> ItemVectors:
    """Unit vectors. Cached ones are used, unless they are of other weights than new ones."""
    if cache is None:
        encoder = _Encoder(settings, device)
        return ItemVectors(encoder.encode(texts, spread), encoder.space)
    path = cache / f"{sha256(settings.space.encode()).hexdigest()[:16]}.safetensors"
    stored, facts = load_tensors(path) if path.exists() else ({}, {})
    known: dict[bytes, Tensor] = {}
    if space := facts.get("space", ""):
        known = dict(zip(map(bytes, stored["keys"].numpy()), stored["vectors"], strict=True))

    keys = {text: sha256(text.encode()).digest() for text in texts}
    if not known.keys() >= set(keys.values()):
        encoder = _Encoder(settings, device)
        encoder.require_legible(texts[:: len(texts) // SAMPLED_TEXTS + 1])
        known, space = known if space == encoder.space else {}, encoder.space
        missing = sorted(text for text, key in keys.items() if key not in known)
        logger.info("Encoding %d texts; %d are cached.", len(missing), len(keys) - len(missing))
        encoded = encoder.encode(missing, spread)
        known.update(zip([keys[text] for text in missing], encoded, strict=True))
        # Only this catalogue's texts are kept, so the cache does not outgrow it.
        digests = np.frombuffer(b"".join(keys.values()), np.uint8).reshape(len(keys), -1)
        vectors = torch.stack([known[key] for key in keys.values()])
        cache.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            save_tensors(partial, {"keys": torch.tensor(digests), "vectors": vectors}, space=space)
    return ItemVectors(torch.stack([known[keys[text]] for text in texts]), space)


class _Encoder:
    def __init__(self, settings: EmbedSettings, device: torch.device) -> None:
        self.name, self.device, options = settings.model, device, {"trust_remote_code": False}
        with loading(self.name, "embed.model") as transformers:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.name, **options)
            self.network, report = transformers.AutoModel.from_pretrained(
                self.name, output_loading_info=True, **options
            )
        self.limit = min(settings.max_tokens, self.tokenizer.model_max_length)
        # By content, since a folder has no commit. What the files lack is drawn at random.
        weights = (w for n, w in self.network.named_parameters() if n not in report["missing_keys"])
        digests = sorted(
            sha256(weight.detach().float().numpy().tobytes()).digest() for weight in weights
        )
        self.space = f"{settings.space}{REVISION}{sha256(b''.join(digests)).hexdigest()[:12]}"

    def save(self, folder: Path) -> None:
        self.tokenizer.save_pretrained(folder)
        self.network.save_pretrained(folder)

    @classmethod
    def load(cls, folder: Path, device: DeviceName) -> Self:
        return cls(EmbedSettings(model=str(folder)), pick_device(device))

    def require_legible(self, texts: list[str]) -> None:
        unknown, rows = self.tokenizer.unk_token_id, self._tokens(texts, add_special_tokens=False)
        share = np.mean([row.count(unknown) > MAX_UNKNOWN_TOKENS * len(row) for row in rows])
        if share > MAX_ILLEGIBLE_TEXTS:
            raise InputError(
                f'The encoder "{self.name}" cannot read {share:.0%} of the items\' texts.\n'
                "Set embed.model to auto, or to an encoder for their language."
            )

    def encode(self, texts: list[str], spread: Spread) -> Tensor:
        """A shard is whole batches, so a text is padded alike wherever it is encoded."""
        tokens, size = self._tokens(texts), BATCH * BATCHES_PER_SHARD
        order = np.argsort([len(row) for row in tokens], kind="stable")  # Little padding.
        parts = [order[start : start + size] for start in range(0, len(texts), size)]
        encoded = spread(self, [Ragged.from_lists([tokens[n] for n in rows]) for rows in parts])
        vectors = torch.empty(len(texts), self.network.config.hidden_size)
        for rows, values in zip(track(parts, "Encoding item text"), encoded, strict=True):
            vectors[rows] = torch.from_numpy(values)
        return vectors

    @torch.no_grad()
    def __call__(self, tokens: Ragged) -> Array:
        network, vectors = self.network.to(self.device).eval(), []
        rows = [tokens.row(n).tolist() for n in range(len(tokens))]
        for start in range(0, len(rows), BATCH):
            batch = self.tokenizer.pad(
                {"input_ids": rows[start : start + BATCH]}, return_tensors="pt"
            )
            with mixed_precision(self.device):
                hidden = network(**batch.to(self.device)).last_hidden_state
            pooled = (hidden.float() * batch["attention_mask"][..., None]).sum(1)
            vectors.append(normalize(pooled).cpu())
        return torch.cat(vectors).numpy()

    def _tokens(self, texts: list[str], **options: bool) -> list[list[int]]:
        return self.tokenizer(texts, truncation=True, max_length=self.limit, **options)["input_ids"]
