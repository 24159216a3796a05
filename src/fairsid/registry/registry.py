"""Model versions and their promotion.

A change counts once it is in the log. The champion's pointer, the alias and the bundles then
follow it, and are brought up to it on every opening, so a crash in between loses nothing.
"""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import psutil
from pydantic import BaseModel

from fairsid.audit.results import Audit, Verdict
from fairsid.errors import FairsidError, InputError
from fairsid.registry.log import Action, Change
from fairsid.registry.records import Records, open_records
from fairsid.registry.settings import RegistrySettings
from fairsid.store.lock import writing
from fairsid.store.manifest import MANIFEST, digest, is_sound, verify
from fairsid.store.store import Store, copy_of

MAX_REASON = 500

logger = logging.getLogger(__name__)


class Version(BaseModel):
    version: int
    champion: bool
    withdrawn: bool
    created: datetime
    verdict: Verdict | None
    metrics: dict[str, float]
    origin: dict[str, str]  # Who registered it, with which code, and its digest.


@contextmanager
def open_registry(store: Store, settings: RegistrySettings) -> Iterator["Registry"]:
    """No one else writes to this store meanwhile."""
    with writing(store), open_records(store.folder, settings) as records:
        yield Registry(store, records)


class Registry:
    def __init__(self, store: Store, records: Records) -> None:
        self.store, self.records = store, records
        self._settle()

    def register(self, bundle: Path, parameters: dict[str, object], origin: dict[str, str]) -> int:
        """A bundle that is already registered keeps its version."""
        verify(bundle)
        tags = origin | {"digest": digest(bundle), "by": _actor()}
        same = (
            n for n, record in self._versions.items() if record.tags["digest"] == tags["digest"]
        )
        version = next(same, None) or self.records.create(
            bundle, Audit.load(bundle).metrics(), parameters, tags
        )
        if is_sound(held := self.store.bundle(version)) and digest(held) != tags["digest"]:
            self.records.delete(self.records.versions()[version])  # The next try gets a new number.
            raise FairsidError(f"MLflow had lost its record of version {version}. Run again.")
        self.store.write_bundle(version, copy_of(bundle))
        self._settle()
        return version

    def record_verdict(self, version: int, verdict: Verdict) -> None:
        self.records.tag(version, "verdict", verdict.model_dump_json())
        self._settle()

    def describe(self, version: int) -> Version:
        """One that was deleted in MLflow is known by its bundle alone."""
        record, bundle = self._versions.get(version), self.store.bundle(version)
        tags = record.tags if record else {"note": "Its record was deleted in MLflow."}
        created = record.created // 1000 if record else int(bundle.stat().st_mtime)
        return Version(
            version=version,
            champion=version == self.store.champion(),
            withdrawn=version in self.log.withdrawn,
            created=datetime.fromtimestamp(created, UTC),
            verdict=Verdict.model_validate_json(tags["verdict"]) if "verdict" in tags else None,
            metrics=(record and self.records.metrics(record)) or Audit.load(bundle).metrics(),
            origin={key: value for key, value in tags.items() if key != "verdict"},
        )

    def promote(
        self, version: int, reason: str = "", *, force: bool = False, automatic: bool = False
    ) -> None:
        if version == self.store.champion():
            return
        verify(self.store.bundle(version))
        verdict = self.describe(version).verdict
        approved = verdict is not None and verdict.approved
        if not (approved or (force and reason.strip())):
            raise InputError(
                f"The gate {'rejected' if verdict else 'has not judged'} version {version}. "
                'To promote it anyway, add --force --reason "why".'
            )
        self._change("promote" if approved else "force", version, reason, automatic)

    def roll_back(self, version: int | None = None, reason: str = "") -> int:
        """To an earlier champion, by default the last. Automatic promotion then pauses."""
        if (version := version or self.log.predecessor) is None:
            raise InputError("There is no earlier champion to go back to.")
        if version == self.store.champion():
            raise InputError(f"Version {version} is the champion already.")
        if not any(change.previous == version for change in self.log.changes):
            raise InputError(f"Version {version} was never the champion. Use `models promote`.")
        verify(self.store.bundle(version))
        self._change("rollback", version, reason)
        return version

    def resume(self, reason: str = "") -> None:
        if self.log.pause:
            self._change("resume", None, reason)

    def delete(self, versions: list[int], reason: str = "") -> None:
        if (champion := self.store.champion()) in versions:
            raise InputError(f"Version {champion} is the champion, which cannot be deleted.")
        for version in dict.fromkeys(versions):
            self._change("delete", version, reason)

    def older_than_the_last(self, count: int) -> list[int]:
        """Never the champion, nor the version that a rollback would restore."""
        versions, kept = self.store.versions(), (self.store.champion(), self.log.predecessor)
        return [v for v in versions[: max(0, len(versions) - count)] if v not in kept]

    def _change(
        self, action: Action, version: int | None, reason: str, automatic: bool = False
    ) -> None:
        if len(reason) > MAX_REASON:
            raise InputError(f"A reason may have {MAX_REASON} characters.")
        change = Change(
            time=datetime.now(UTC).replace(microsecond=0),
            action=action,
            version=version,
            previous=self.store.champion(),
            by=_actor(),
            automatic=automatic,
            reason=reason,
        )
        self.records.append(change)
        self._settle()

    def _settle(self) -> None:
        store, records = self.store, self.records
        self.log, self._versions = records.log(), records.versions()
        deleted = self.log.deleted
        self._refuse_foreign_versions(set(store.versions()) - deleted)
        for version in self._versions.keys() & deleted:
            records.delete(self._versions.pop(version))
        for version in self._versions.keys() - store.versions() if records.is_shared else ():
            if records.has_files(record := self._versions[version]):
                store.write_bundle(version, partial(records.download, record))
        if (champion := self.log.champion) is not None:
            if champion != store.champion():
                verify(store.bundle(champion))
                store.set_champion(champion)
            if champion in self._versions and (moved := records.name_champion(champion)):
                remark = (
                    f"The alias champion was moved to version {moved} in MLflow, and has been put "
                    f"back on {champion}. To serve it, run `fairsid models promote {moved}`."
                )
                records.tag(moved, "note", remark)
                logger.warning("%s", remark)
        for version in deleted.intersection(store.versions()):
            store.remove(store.bundle(version))

    def _refuse_foreign_versions(self, versions: set[int]) -> None:
        # If the log is this store's, a version that MLflow lacks was deleted there.
        champion = self.store.champion()
        logged = any(change.version == champion for change in self.log.changes)
        for version in versions & self._versions.keys() if champion and logged else versions:
            record, bundle = self._versions.get(version), self.store.bundle(version)
            differs = (
                record and (bundle / MANIFEST).exists() and record.tags["digest"] != digest(bundle)
            )
            # A local bundle that differs is only corrupt, which is said when it is used.
            if record is None or (differs and self.records.is_shared):
                raise FairsidError(
                    f"{bundle} is not the registry's version {version}. If registry.uri or "
                    "registry.name has changed, move registry/versions and registry/champion "
                    "aside. Otherwise restore registry/mlflow.db."
                )


def _actor() -> str:
    return (
        os.environ.get("FAIRSID_ACTOR") or f"{psutil.Process().username()}@{socket.gethostname()}"
    )
