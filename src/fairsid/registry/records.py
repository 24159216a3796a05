"""What MLflow keeps: each version's number, lineage and verdict, and the log."""

import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from fairsid.errors import TransientError
from fairsid.registry.log import Change, Log
from fairsid.registry.settings import RegistrySettings
from fairsid.serving.store import PARTIAL

LOG_TAG, ARTIFACT = "log.", "bundle"
_QUIET = {
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # Its own default waits for minutes.
}


@contextmanager
def open_records(folder: Path, settings: RegistrySettings) -> Iterator["Records"]:
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    for library in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        yield Records(folder, settings)
    except (MlflowException, SQLAlchemyError) as error:
        place, cause = settings.uri or folder / "mlflow.db", str(error).splitlines()[0]
        raise TransientError(f"The registry at {place} failed: {cause}") from error


class Records:
    def __init__(self, folder: Path, settings: RegistrySettings) -> None:
        self.name, self.is_shared = settings.name, settings.uri is not None
        self.folder = folder.resolve()
        self.client = _client(settings.uri or _database(self.folder))
        if not self.client.search_registered_models(f"name='{self.name}'"):
            self.client.create_registered_model(self.name)

    def versions(self) -> dict[int, ModelVersion]:
        found = self.client.search_model_versions(f"name='{self.name}'")
        return {int(record.version): record for record in found}

    def log(self) -> Log:
        tags = sorted(self.client.get_registered_model(self.name).tags.items())
        return Log([Change.model_validate_json(v) for k, v in tags if k.startswith(LOG_TAG)])

    def append(self, change: Change) -> None:
        # Numbered, so that no clock can put a change before one that it followed.
        key = f"{LOG_TAG}{len(self.log().changes):08d}.{time.time_ns()}"
        self.client.set_registered_model_tag(self.name, key, change.model_dump_json())

    def create(
        self,
        bundle: Path,
        metrics: dict[str, float],
        parameters: dict[str, object],
        tags: dict[str, str],
    ) -> int:
        """On a server the bundle is uploaded first, so that every version can be fetched."""
        client, local = self.client, None if self.is_shared else self.folder.as_uri()
        known = client.get_experiment_by_name(self.name)
        experiment = known.experiment_id if known else client.create_experiment(self.name, local)
        run = client.create_run(experiment).info
        client.log_batch(
            run.run_id,
            metrics=[Metric(name, value, run.start_time, 0) for name, value in metrics.items()],
            params=[Param(name, str(value)) for name, value in parameters.items()],
        )
        if self.is_shared:
            client.log_artifacts(run.run_id, str(bundle), ARTIFACT)
        client.set_terminated(run.run_id)
        source = f"{local}/versions" if local else f"{run.artifact_uri}/{ARTIFACT}"
        return int(client.create_model_version(self.name, source, run.run_id, tags=tags).version)

    def download(self, record: ModelVersion, target: Path) -> None:
        with TemporaryDirectory(dir=target.parent) as scratch:
            shutil.move(
                self.client.download_artifacts(str(record.run_id), ARTIFACT, scratch), target
            )

    def metrics(self, record: ModelVersion) -> dict[str, float]:
        return self.client.get_run(str(record.run_id)).data.metrics

    def tag(self, version: int, key: str, value: str) -> None:
        self.client.set_model_version_tag(self.name, str(version), key, value)

    def name_champion(self, version: int) -> None:
        if str(self.client.get_registered_model(self.name).aliases.get("champion")) != str(version):
            self.client.set_registered_model_alias(self.name, "champion", str(version))

    def delete(self, version: int) -> None:
        self.client.delete_model_version(self.name, str(version))


def _database(folder: Path) -> str:
    """It is made aside, since MLflow cannot finish setting up one that a crash left half made."""
    if not (path := folder / "mlflow.db").exists():
        with TemporaryDirectory(prefix=PARTIAL, dir=folder) as scratch:
            _client(_address(Path(scratch) / path.name)).search_registered_models()
            (Path(scratch) / path.name).rename(path)
    return _address(path)


def _address(path: Path) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()


def _client(uri: str) -> MlflowClient:
    return MlflowClient(uri, uri)
