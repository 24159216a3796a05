"""A bundle: all that a model version is. It holds no user and never changes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from pydantic import BaseModel

from fairsid.calibration.calibrator import Calibrator
from fairsid.data.dataset import DatasetFacts
from fairsid.model.network import GenerativeModel
from fairsid.model.ranking_head import RankingHead
from fairsid.model.scorer import Policy, Scorer
from fairsid.serving.manifest import seal, verify
from fairsid.serving.snapshot import Snapshot
from fairsid.tokenizer.tokenizer import CodedItems, Tokenizer

AUDIT, HEAD = "audit.json", "ranking_head.safetensors"


class BundleFacts(BaseModel):
    policy: Policy
    vector_space: str
    data: DatasetFacts
    settings: dict[str, Any]
    fairsid_version: str

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / "bundle.json").read_bytes())


@dataclass(frozen=True)
class Bundle:
    item_ids: pa.Array  # The model's items, in its order.
    model: GenerativeModel
    tokenizer: Tokenizer
    calibrator: Calibrator
    facts: BundleFacts
    audit: dict[str, Any]
    head: RankingHead | None = None

    def scorer_for(self, snapshot: Snapshot) -> Scorer:
        """On the snapshot's catalogue. Items that the model has not met get their IDs here."""
        item_ids, vectors, policy = snapshot.item_ids, snapshot.vectors, self.facts.policy
        if item_ids.equals(self.item_ids):
            return Scorer(self.model, policy, snapshot.activity, self.head)
        places = {item_id: place for place, item_id in enumerate(self.item_ids.to_pylist())}
        known = torch.tensor([places.get(item_id, -1) for item_id in item_ids.to_pylist()])
        new = known < 0
        raw = vectors.values[new]
        if vectors.space != self.facts.vector_space:
            raw = torch.zeros(len(raw), len(self.tokenizer.mean))  # They mean nothing to us.
        added = self.tokenizer.code(raw, known.new_zeros(len(raw))).to(self.model.device)

        def merge(name: str) -> torch.Tensor:
            column = getattr(self.model.items, name)[known]
            column[new] = getattr(added, name)
            return column

        items = CodedItems(merge("vectors"), merge("codes"), merge("counts"), added.origins)
        head = self.head and self.head.for_items(known)
        return Scorer(self.model.for_items(items, known), policy, snapshot.activity, head)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"item_id": self.item_ids}), folder / "items.parquet")
        self.model.save(folder / "model.safetensors")
        self.tokenizer.save(folder / "tokenizer.safetensors")
        self.calibrator.save(folder / "calibrator.safetensors")
        if self.head:
            self.head.save(folder / HEAD)
        (folder / "bundle.json").write_text(self.facts.model_dump_json(indent=2), "utf-8")
        (folder / AUDIT).write_text(json.dumps(self.audit, indent=2))
        seal(folder)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self:
        verify(folder)
        return cls(
            pq.ParquetFile(folder / "items.parquet").read()["item_id"].combine_chunks(),
            GenerativeModel.load(folder / "model.safetensors", device),
            Tokenizer.load(folder / "tokenizer.safetensors"),
            Calibrator.load(folder / "calibrator.safetensors"),
            BundleFacts.load(folder),
            json.loads((folder / AUDIT).read_bytes()),
            load_head(folder, device),
        )


def load_head(folder: Path, device: torch.device) -> RankingHead | None:
    return RankingHead.load(folder / HEAD).to(device) if (folder / HEAD).exists() else None
