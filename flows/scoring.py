"""Batch scoring: the champion's list for every stored user, in a .parquet or .csv file."""

from pathlib import Path

from prefect import flow

from fairsid.flow.tasks import on_failure, step
from fairsid.operations.batch import score_all_users


@flow(name="fairsid-scoring", on_failure=[on_failure], on_crashed=[on_failure])
def scoring(folder: str, out: str = "reports/lists.parquet", k: int = 10) -> None:
    step(score_all_users)(Path(folder), Path(folder) / out, k)
