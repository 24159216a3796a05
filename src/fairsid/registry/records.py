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
from mlflow.entities import LifecycleStage, Metric, Param
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from fairsid.errors import TransientError
from fairsid.registry.log import Change, Log
from fairsid.registry.settings import RegistrySettings
from fairsid.store.store import PARTIAL

LOG_TAG, ARTIFACT = "log.", "bundle"
NAMED_TAG = "alias-set-to"  # It tells a move by someone else from one that we have yet to make.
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
        if known and known.lifecycle_stage != LifecycleStage.ACTIVE:  # It still holds the name.
            client.restore_experiment(known.experiment_id)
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

    def has_files(self, record: ModelVersion) -> bool:
        with _unless_gone():
            return bool(self.client.list_artifacts(str(record.run_id), ARTIFACT))
        return False

    def download(self, record: ModelVersion, target: Path) -> None:
        with TemporaryDirectory(dir=target.parent) as scratch:
            shutil.move(
                self.client.download_artifacts(str(record.run_id), ARTIFACT, scratch), target
            )

    def metrics(self, record: ModelVersion) -> dict[str, float] | None:
        with _unless_gone():
            return self.client.get_run(str(record.run_id)).data.metrics
        return None

    def tag(self, version: int, key: str, value: str) -> None:
        self.client.set_model_version_tag(self.name, str(version), key, value)

    def name_champion(self, version: int) -> int | None:
        """Returns the version that someone else had moved the alias to, if anyone had."""
        model = self.client.get_registered_model(self.name)
        alias, named = model.aliases.get("champion"), model.tags.get(NAMED_TAG)
        if str(alias) != str(version):
            self.client.set_registered_model_alias(self.name, "champion", str(version))
        if named != str(version):
            self.client.set_registered_model_tag(self.name, NAMED_TAG, str(version))
        return int(alias) if alias and str(alias) not in (named, str(version)) and named else None

    def delete(self, record: ModelVersion) -> None:
        """The files first: deleting a run only marks it, and nothing would lead to them."""
        if self.is_shared:
            with _unless_gone():
                files = self.client.get_run(str(record.run_id)).info.artifact_uri
                get_artifact_repository(files, self.client.tracking_uri).delete_artifacts(ARTIFACT)
        self.client.delete_model_version(self.name, str(record.version))


@contextmanager
def _unless_gone() -> Iterator[None]:
    """A run can be deleted in MLflow, and then collected."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise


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
