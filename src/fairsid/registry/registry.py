"""Model versions in MLflow. The bundles and the champion's pointer are in the store."""

import logging
from datetime import UTC, datetime
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.entities.model_registry import ModelVersion
from pydantic import BaseModel
from sqlalchemy import URL

from fairsid.audit.results import Audit, Verdict
from fairsid.serving.manifest import digest, verify
from fairsid.serving.store import Store

NAME = "fairsid"


class Version(BaseModel):
    version: int
    champion: bool
    withdrawn: bool
    created: datetime
    verdict: Verdict | None
    metrics: dict[str, float]


class Registry:
    def __init__(self, store: Store) -> None:
        self.store = store
        store.folder.mkdir(exist_ok=True)
        for library in ("mlflow", "alembic"):
            logging.getLogger(library).setLevel(logging.WARNING)
        database = URL.create("sqlite", database=str(store.folder.resolve() / "mlflow.db"))
        self.client = MlflowClient(database.render_as_string(), database.render_as_string())

    def register(self, bundle: Path, parameters: dict[str, object]) -> int:
        """A bundle that is already registered keeps its version."""
        verify(bundle)
        known = self.client.search_model_versions(
            f"name='{NAME}' and tag.digest='{digest(bundle)}'"
        )
        version = int((known[0] if known else self._create_version(bundle, parameters)).version)
        self.store.add_bundle(version, bundle)
        return version

    def record_verdict(self, version: int, verdict: Verdict) -> None:
        self.client.set_model_version_tag(NAME, str(version), "verdict", verdict.model_dump_json())

    def promote(self, version: int) -> None:
        verify(self.store.bundle(version))
        self.store.set_champion(version)
        self.client.set_registered_model_alias(NAME, "champion", str(version))

    def overrule(self, version: int) -> None:
        """Promote by hand. The flow will not bring back the champion that this displaces."""
        for number, withdrawn in ((self.store.champion(), True), (version, False)):
            if number is not None:
                self.client.set_model_version_tag(NAME, str(number), "withdrawn", str(withdrawn))
        self.promote(version)

    def describe(self, version: int) -> Version:
        record = self.client.get_model_version(NAME, str(version))
        verdict = record.tags.get("verdict")
        return Version(
            version=version,
            champion=version == self.store.champion(),
            withdrawn=record.tags.get("withdrawn") == "True",
            created=datetime.fromtimestamp(record.creation_timestamp // 1000, UTC),
            verdict=Verdict.model_validate_json(verdict) if verdict else None,
            metrics=Audit.load(self.store.bundle(version)).metrics(),
        )

    def _create_version(self, bundle: Path, parameters: dict[str, object]) -> ModelVersion:
        client = self.client
        if not client.search_registered_models(f"name='{NAME}'"):
            client.create_registered_model(NAME)
        experiment = client.get_experiment_by_name(NAME)
        location = self.store.folder.resolve().as_uri()
        run = client.create_run(
            experiment.experiment_id if experiment else client.create_experiment(NAME, location)
        ).info
        metrics = Audit.load(bundle).metrics().items()
        client.log_batch(
            run.run_id,
            metrics=[Metric(name, value, run.start_time, 0) for name, value in metrics],
            params=[Param(name, str(value)) for name, value in parameters.items()],
        )
        client.set_terminated(run.run_id)
        tags = {"digest": digest(bundle)}
        return client.create_model_version(NAME, f"{location}/versions", run.run_id, tags=tags)
