"""A bundle: all that a model version is. It holds no user and never changes."""

import json
import logging
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from pydantic import BaseModel

from fairsid.calibration.calibrator import Calibrator
from fairsid.data.dataset import DatasetFacts
from fairsid.id_index import rows_in, without
from fairsid.model.generator import Generator
from fairsid.model.network import GenerativeModel
from fairsid.ranking.appeal import Appeal
from fairsid.ranking.policy import Policy
from fairsid.ranking.ranker import Ranker
from fairsid.ranking.scorer import Scorer
from fairsid.ranking.state import State, Vocabulary
from fairsid.store import format_2
from fairsid.store.manifest import AUDIT, seal, verify
from fairsid.store.snapshot import Snapshot, read_table
from fairsid.tensor_files import Stored, load_tensors, save_tensors
from fairsid.tokenizer.drift import Lineage
from fairsid.tokenizer.tokenizer import Tokenizer
from fairsid.tokenizer.vectors import ItemVectors, same_space

AUDITED, WARM_START = "audited-", "warm-start.safetensors"

logger = logging.getLogger(__name__)


class BundleFacts(BaseModel):
    policy: Policy
    vector_space: str
    data: DatasetFacts
    settings: dict[str, Any]
    fairsid_version: str
    lineage: Lineage | None = None
    refitted: bool = False  # Whether the served weights have learnt from the test window too.
    audited_policy: Policy | None = None  # If so, they have offsets of their own.
    baseline: str | None = None  # The simple rule that this version serves, if it is one.

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = json.loads((folder / "bundle.json").read_bytes())
        return cls(**format_2.facts(stored) if "weights" in stored["policy"] else stored)


@dataclass(frozen=True)
class Weights:
    """What changes with each step of the walk."""

    model: GenerativeModel
    ranker: Ranker
    calibrator: Calibrator
    appeal: Appeal | None = None

    def save(self, folder: Path, prefix: str = "") -> None:
        for name, part in vars(self).items():
            if part is not None:
                part.save(folder / f"{prefix}{name}.safetensors")

    @classmethod
    def load(cls, folder: Path, device: torch.device, prefix: str = "") -> Self:
        files = {part.name: folder / f"{prefix}{part.name}.safetensors" for part in fields(cls)}
        return cls(
            GenerativeModel.load(files["model"], device),
            Ranker.load(files["ranker"], device),
            Calibrator.load(files["calibrator"]),
            Appeal.load(files["appeal"]) if files["appeal"].exists() else None,
        )


@dataclass(frozen=True)
class Bundle:
    item_ids: pa.Array  # The model's items, in its order.
    weights: Weights
    tokenizer: Tokenizer
    facts: BundleFacts
    audit: dict[str, Any]
    # Files that serving never reads: the audited weights, and the generator for a warm run.
    earlier: dict[str, Stored] = field(default_factory=dict)

    @property
    def model(self) -> GenerativeModel:
        return self.weights.model

    @property
    def calibrator(self) -> Calibrator:
        return self.weights.calibrator

    def weights_for(self, item_ids: pa.Array, vectors: ItemVectors) -> Weights:
        """On another catalogue. Items that the model has not met get their IDs here."""
        if item_ids.equals(self.item_ids):
            return self.weights
        known = torch.from_numpy(rows_in(item_ids, self.item_ids))
        raw = vectors.values[known < 0]
        if not same_space(vectors.space, self.facts.vector_space):
            if raw.any():
                logger.warning("%d new items have vectors that this model cannot read.", len(raw))
            raw = torch.zeros(len(raw), len(self.tokenizer.mean))  # They mean nothing to us.
        new_ids = without(item_ids, self.item_ids)
        added = self.tokenizer.code(raw, known.new_zeros(len(raw)), new_ids)
        model = self.model.for_items(self.model.items.with_rows(known, added), known)
        appeal = self.weights.appeal
        return replace(self.weights, model=model, appeal=appeal and appeal.for_items(known))

    def scorer_for(self, snapshot: Snapshot) -> Scorer:
        weights = self.weights_for(snapshot.item_ids, snapshot.vectors)
        names = snapshot.event_types, snapshot.segments.names
        vocabulary = Vocabulary.of(snapshot.items, self.facts.data, *names)
        if not snapshot.has_times:
            vocabulary = replace(vocabulary, has_times=False)
        given = Generator(weights.model), snapshot.activity, vocabulary, weights.appeal
        return Scorer(
            State(*given, weights.ranker.shape.prior_weights), weights.ranker, self.facts.policy
        )

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"item_id": self.item_ids}), folder / "items.parquet")
        self.weights.save(folder)
        self.tokenizer.save(folder / "tokenizer.safetensors")
        for name, (tensors, facts) in self.earlier.items():
            save_tensors(folder / name, tensors, **facts)
        (folder / "bundle.json").write_text(self.facts.model_dump_json(indent=2), "utf-8")
        (folder / AUDIT).write_text(json.dumps(self.audit, indent=2))
        seal(folder, layout=3)

    @classmethod
    def load(cls, folder: Path, device: torch.device, *, audited: bool = False) -> Self:
        """audited: as before the refit, which the gate judges."""
        if verify(folder) < 3:
            weights = Weights(*format_2.parts(folder, device, audited))
        else:
            refitted = (folder / f"{AUDITED}model.safetensors").exists()
            weights = Weights.load(folder, device, AUDITED if audited and refitted else "")
        facts = BundleFacts.load(folder)
        if audited and facts.audited_policy:
            facts = facts.model_copy(update={"policy": facts.audited_policy})
        earlier = [*folder.glob(f"{AUDITED}*"), *folder.glob(WARM_START)]
        item_ids = read_table(folder / "items.parquet")["item_id"].combine_chunks()
        return cls(
            item_ids[: len(weights.model.items)],
            weights,
            Tokenizer.load(folder / "tokenizer.safetensors"),
            facts,
            json.loads((folder / AUDIT).read_bytes()),
            {path.name: load_tensors(path) for path in earlier},
        )
