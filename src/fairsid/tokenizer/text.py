"""Item text to vectors, with a Hugging Face encoder and a cache."""

import logging
from hashlib import sha256
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from fairsid.hardware import mixed_precision
from fairsid.pretrained import loading
from fairsid.progress import track
from fairsid.settings import Settings
from fairsid.tensor_files import load_tensors, save_tensors
from fairsid.tokenizer.vectors import FROM_TEXT, ItemVectors

BATCH = 64

logger = logging.getLogger(__name__)


class EmbedSettings(Settings):
    model: str = Field(
        "sentence-transformers/all-MiniLM-L6-v2",
        min_length=1,
        description="Text encoder: a Hugging Face name or a folder. Its outputs are mean-pooled.",
    )
    max_tokens: int = Field(128, ge=8, description="An item's text is cut to this many tokens.")

    @property
    def space(self) -> str:
        """Vectors can be compared only if this is equal."""
        return f"{FROM_TEXT}{self.model}:{self.max_tokens}"


def text_vectors(
    texts: pa.ChunkedArray, settings: EmbedSettings, cache: Path | None, device: torch.device
) -> ItemVectors:
    """texts: of which at least one is not empty."""
    described = pc.not_equal(texts, "").to_numpy()
    known = embed_texts(texts.filter(described).to_pylist(), settings, cache, device)
    return ItemVectors.of_some(described, known, settings.space)


def embed_texts(
    texts: list[str], settings: EmbedSettings, cache: Path | None, device: torch.device
) -> Tensor:
    """[texts, dimensions] unit vectors. Only texts that the cache lacks are encoded."""
    if cache is None:
        return _encode(texts, settings, device)
    path = cache / f"{sha256(settings.space.encode()).hexdigest()[:16]}.safetensors"
    known: dict[bytes, Tensor] = {}
    if path.exists():
        stored, _ = load_tensors(path)
        known = dict(zip(map(bytes, stored["keys"].numpy()), stored["vectors"], strict=True))

    keys = {text: sha256(text.encode()).digest() for text in texts}
    missing = sorted(text for text, key in keys.items() if key not in known)
    logger.info("Encoding %d texts; %d are cached.", len(missing), len(keys) - len(missing))
    if missing:
        encoded = _encode(missing, settings, device)
        known.update(zip([keys[text] for text in missing], encoded, strict=True))
        # Only this catalogue's texts are kept, so the cache does not outgrow it.
        digests = np.frombuffer(b"".join(keys.values()), np.uint8).reshape(len(keys), -1)
        vectors = torch.stack([known[key] for key in keys.values()])
        cache.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        save_tensors(partial, {"keys": torch.tensor(digests), "vectors": vectors})
        partial.replace(path)
    return torch.stack([known[keys[text]] for text in texts])


@torch.no_grad()
def _encode(texts: list[str], settings: EmbedSettings, device: torch.device) -> Tensor:
    with loading(settings.model, "embed.model") as transformers:
        tokenizer, encoder = (
            kind.from_pretrained(settings.model, trust_remote_code=False)
            for kind in (transformers.AutoTokenizer, transformers.AutoModel)
        )
    encoder.to(device).eval()
    limit = min(settings.max_tokens, tokenizer.model_max_length)
    tokens = tokenizer(texts, truncation=True, max_length=limit)["input_ids"]
    order = np.argsort([len(row) for row in tokens], kind="stable")  # Little padding.
    vectors = torch.empty(len(texts), encoder.config.hidden_size)
    for start in track(range(0, len(texts), BATCH), "Encoding item text"):
        rows = order[start : start + BATCH]
        batch = tokenizer.pad({"input_ids": [tokens[row] for row in rows]}, return_tensors="pt")
        with mixed_precision(device):
            hidden = encoder(**batch.to(device)).last_hidden_state
        pooled = (hidden.float() * batch["attention_mask"][..., None]).sum(1)
        vectors[rows] = normalize(pooled).cpu()
    return vectors
