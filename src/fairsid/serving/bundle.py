"""A bundle: all that a model version is. It holds no user and never changes."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from pydantic import BaseModel

from fairsid.calibration.calibrator import Calibrator
from fairsid.data.dataset import DatasetFacts
from fairsid.id_index import rows_in
from fairsid.model.network import GenerativeModel
from fairsid.model.policy import Policy
from fairsid.model.ranking_head import RankingHead
from fairsid.model.scorer import Scorer
from fairsid.serving.manifest import seal, verify
from fairsid.serving.snapshot import Snapshot, read_table
from fairsid.tensor_files import Stored, load_tensors, save_tensors
from fairsid.tokenizer.drift import Lineage
from fairsid.tokenizer.tokenizer import Tokenizer

AUDIT, HEAD, AUDITED = "audit.json", "ranking_head.safetensors", "audited.safetensors"

logger = logging.getLogger(__name__)


class BundleFacts(BaseModel):
    policy: Policy
    vector_space: str
    data: DatasetFacts
    settings: dict[str, Any]
    fairsid_version: str
    lineage: Lineage | None = None
    last_pass_shift: list[float] | None = None  # What the calibrator adds for those weights.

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
    # If `model` has had a last pass, the weights before it. They saw no held-out event.
    audited: Stored | None = None

    def scorer_for(self, snapshot: Snapshot) -> Scorer:
        """On the snapshot's catalogue. Items that the model has not met get their IDs here."""
        item_ids, vectors, policy = snapshot.item_ids, snapshot.vectors, self.facts.policy
        if item_ids.equals(self.item_ids):
            return Scorer(self.model, policy, snapshot.activity, self.head)
        known = torch.from_numpy(rows_in(item_ids, self.item_ids))
        raw = vectors.values[known < 0]
        if vectors.space != self.facts.vector_space:
            if raw.any():
                logger.warning("%d new items have vectors that this model cannot read.", len(raw))
            raw = torch.zeros(len(raw), len(self.tokenizer.mean))  # They mean nothing to us.
        added = self.tokenizer.code(raw, known.new_zeros(len(raw)))
        items = self.model.items.with_rows(known, added)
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
        if self.audited:
            save_tensors(folder / AUDITED, self.audited[0], **self.audited[1])
        (folder / "bundle.json").write_text(self.facts.model_dump_json(indent=2), "utf-8")
        (folder / AUDIT).write_text(json.dumps(self.audit, indent=2))
        seal(folder, layout=2)

    @classmethod
    def load(cls, folder: Path, device: torch.device, *, audited: bool = False) -> Self:
        """audited: as before the last pass, which the gate judges and a warm run goes on from."""
        verify(folder)
        facts, head = BundleFacts.load(folder), load_head(folder, device)
        calibrator = Calibrator.load(folder / "calibrator.safetensors")
        earlier = load_tensors(folder / AUDITED) if (folder / AUDITED).exists() else None
        if audited and earlier:
            model, earlier = GenerativeModel.restore(earlier, device), None
            head = head and head.for_items(torch.arange(len(model.items)))
            calibrator = calibrator.shifted(-np.array(facts.last_pass_shift))
        else:
            model = GenerativeModel.load(folder / "model.safetensors", device)
        return cls(
            read_table(folder / "items.parquet")["item_id"].combine_chunks()[: len(model.items)],
            model,
            Tokenizer.load(folder / "tokenizer.safetensors"),
            calibrator,
            facts,
            json.loads((folder / AUDIT).read_bytes()),
            head,
            earlier,
        )


def load_head(folder: Path, device: torch.device) -> RankingHead | None:
    return RankingHead.load(folder / HEAD).to(device) if (folder / HEAD).exists() else None
