"""A workspace: its settings, and where everything in it lies."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from fairsid.data.dataset import KEPT_ITEMS, Dataset
from fairsid.data.findings import DataFindings
from fairsid.errors import InputError
from fairsid.hardware import pick_device
from fairsid.serving.settings import ServeSettings
from fairsid.store.bundle import BundleFacts
from fairsid.store.manifest import is_sound
from fairsid.store.snapshot import Snapshot
from fairsid.store.store import Store
from fairsid.tokenizer.vectors import ItemVectors
from fairsid.workspace.params import operating_settings, read_settings
from fairsid.workspace.settings import PipelineSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workspace:
    root: Path
    settings: PipelineSettings

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        return cls(Path(folder).resolve(), read_settings(Path(folder)))

    @classmethod
    def for_operations(cls, folder: str | Path) -> Self:
        """For serving, recalls, erasures and the registry, which no training setting may block."""
        try:
            return cls.open(folder)
        except InputError as error:
            root, store = Path(folder).resolve(), Store(Path(folder))
            latest = store.bundle(store.versions()[-1]) if store.versions() else None
            trained = BundleFacts.load(latest).settings if latest and is_sound(latest) else {}
            settings = operating_settings(root, trained, error)
            logger.warning("%s\nThis command does without it. Mend it before the next run.", error)
            return cls(root, settings)

    @property
    def device(self) -> torch.device:
        return pick_device(self.settings.device)

    @property
    def store(self) -> Store:
        return Store(self.root)

    @property
    def serve_settings(self) -> ServeSettings:
        return self.settings.serve.relative_to(self.root)

    @property
    def scratch(self) -> Path:
        """Caches, the lock and Prefect's database. Safe to delete between runs."""
        return self.root / ".fairsid"

    @property
    def text_cache(self) -> Path:
        return self.scratch / "text-vectors"

    @property
    def expectations(self) -> Path:
        return self.root / "expectations"

    def output(self, stage: str) -> Path:
        """DVC deletes this folder before the stage reruns, so nothing is served from it."""
        return self.root / "artifacts" / stage

    @cached_property
    def settled(self) -> set[str]:
        """The stages that this run has brought up to date."""
        return set()

    def unload(self) -> None:
        """For when the first stage's outputs change."""
        for name in ("dataset", "findings", "before_test"):
            vars(self).pop(name, None)

    def unload_if_large(self) -> None:
        """The counts that one stage has kept would add gigabytes to the next one's peak."""
        if "dataset" in vars(self) and len(self.dataset.items) > KEPT_ITEMS:
            self.unload()
            pa.default_memory_pool().release_unused()

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset.load(self.output("validate") / "dataset")

    @property
    def has_dataset(self) -> bool:
        """One that an earlier release left lacks columns, and a run makes it again."""
        events = self.output("validate") / "dataset" / "events.parquet"
        return events.exists() and "is_target" in pq.read_schema(events).names

    @cached_property
    def findings(self) -> DataFindings:
        return DataFindings.model_validate_json(
            (self.output("validate") / "findings.json").read_bytes()
        )

    @cached_property
    def before_test(self) -> Dataset:
        return self.dataset.before_test()

    @property
    def vectors(self) -> Path:
        return self.output("embed") / "vectors.safetensors"

    @property
    def warm_mark(self) -> Path:
        """The tokenize stage leaves this file if it has gone on from the parent."""
        return self.output("tokenize") / "warm"

    @property
    def is_warm(self) -> bool:
        """Whether this run goes on from its parent. The later stages only follow that decision."""
        return self.warm_mark.exists()

    def snapshot(self) -> Snapshot:
        """Of the stages' outputs, which the served one may lag behind."""
        return Snapshot.of(self.dataset, ItemVectors.load(self.vectors))

    @property
    def bundle(self) -> Path:
        return self.output("audit") / "bundle"
