"""What MLflow keeps: each version's number, lineage and verdict, and the log."""

import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from fairsid.errors import FairsidError, TransientError
from fairsid.registry.answers import Answers
from fairsid.registry.log import Change, Log
from fairsid.registry.settings import RegistrySettings
from fairsid.store.store import PARTIAL

if TYPE_CHECKING:
    from mlflow import MlflowClient

DATABASE = "mlflow.db"
LOG_TAG, ARTIFACT = "log.", "bundle"
NAMED_TAG = "alias-set-to"  # It tells a move by someone else from one that we have yet to make.
_QUIET = {
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # Its own default waits for minutes.
}


@dataclass(frozen=True)
class Record:
    version: int
    run_id: str
    created: int  # Unix milliseconds.
    tags: dict[str, str]


@contextmanager
def open_records(folder: Path, settings: RegistrySettings) -> Iterator["Records"]:
    try:
        yield (records := Records(folder, settings))
        if not records.is_shared:  # So that the next reader finds the answers ready.
            records.log()
            records.versions()
    except FairsidError:
        raise
    except Exception as error:
        from mlflow.exceptions import MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        if not isinstance(error, MlflowException | SQLAlchemyError):
            raise
        place, cause = settings.uri or folder / DATABASE, str(error).splitlines()[0]
        raise TransientError(f"The registry at {place} failed: {cause}") from error


class Records:
    def __init__(self, folder: Path, settings: RegistrySettings) -> None:
        self.name, self.uri, self.is_shared = settings.name, settings.uri, settings.uri is not None
        self.folder = folder.resolve()
        self._answers = Answers(self.folder / DATABASE)
        if not (self.is_shared or self._answers.database.exists()):
            _create(self._answers.database)

    @cached_property
    def client(self) -> "MlflowClient":
        client = _client(self.uri or _address(self.folder / DATABASE))
        if not client.search_registered_models(f"name='{self.name}'"):
            client.create_registered_model(self.name)
        return client

    def versions(self) -> dict[int, Record]:
        def ask() -> list[Any]:
            found = self.client.search_model_versions(f"name='{self.name}'")
            return [[int(v.version), v.run_id, v.creation_timestamp, v.tags] for v in found]

        return {fields[0]: Record(*fields) for fields in self._answer("versions", ask)}

    def log(self) -> Log:
        tags = sorted(self._model()[0].items())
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
        from mlflow.entities import LifecycleStage, Metric, Param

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
        self._answer(run.run_id, lambda: metrics, for_good=True)
        source = f"{local}/versions" if local else f"{run.artifact_uri}/{ARTIFACT}"
        return int(client.create_model_version(self.name, source, run.run_id, tags=tags).version)

    def has_files(self, record: Record) -> bool:
        with _unless_gone():
            return bool(self.client.list_artifacts(record.run_id, ARTIFACT))
        return False

    def download(self, record: Record, target: Path) -> None:
        with TemporaryDirectory(dir=target.parent) as scratch:
            shutil.move(self.client.download_artifacts(record.run_id, ARTIFACT, scratch), target)

    def metrics(self, record: Record) -> dict[str, float] | None:
        def ask() -> dict[str, float] | None:
            with _unless_gone():
                return self.client.get_run(record.run_id).data.metrics
            return None

        return self._answer(record.run_id, ask, for_good=True)

    def tag(self, version: int, key: str, value: str) -> None:
        self.client.set_model_version_tag(self.name, str(version), key, value)

    def name_champion(self, version: int) -> int | None:
        """Returns the version that someone else had moved the alias to, if anyone had."""
        tags, alias = self._model()
        named = tags.get(NAMED_TAG)
        if str(alias) != str(version):
            self.client.set_registered_model_alias(self.name, "champion", str(version))
        if named != str(version):
            self.client.set_registered_model_tag(self.name, NAMED_TAG, str(version))
        return int(alias) if alias and str(alias) not in (named, str(version)) and named else None

    def delete(self, record: Record) -> None:
        """The files first: deleting a run only marks it, and nothing would lead to them."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        if self.is_shared:
            with _unless_gone():
                files = self.client.get_run(record.run_id).info.artifact_uri
                get_artifact_repository(files, self.client.tracking_uri).delete_artifacts(ARTIFACT)
        self.client.delete_model_version(self.name, str(record.version))

    def _model(self) -> tuple[dict[str, str], int | str | None]:
        """Its tags, and the version that has the alias."""

        def ask() -> list[Any]:
            model = self.client.get_registered_model(self.name)
            return [model.tags, model.aliases.get("champion")]

        return self._answer("model", ask)

    def _answer(self, question: str, ask: Callable[[], Any], for_good: bool = False) -> Any:
        if self.is_shared:
            return ask()
        return self._answers.get(f"{self.name}/{question}", ask, for_good)


@contextmanager
def _unless_gone() -> Iterator[None]:
    """A run can be deleted in MLflow, and then collected."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise


def _create(database: Path) -> None:
    """It is made aside, since MLflow cannot finish setting up one that a crash left half made."""
    with TemporaryDirectory(prefix=PARTIAL, dir=database.parent) as scratch:
        _client(_address(Path(scratch) / database.name)).search_registered_models()
        (Path(scratch) / database.name).rename(database)


def _address(path: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(path)).render_as_string()


def _client(uri: str) -> "MlflowClient":
    from mlflow import MlflowClient

    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    for library in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(library).setLevel(logging.ERROR)
    return MlflowClient(uri, uri)
