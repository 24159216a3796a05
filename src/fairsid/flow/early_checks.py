"""Settings that only the data can show to be wrong."""

from fairsid.data.dataset import Dataset
from fairsid.recommend.where import column_name
from fairsid.training.calibrate import item_columns
from fairsid.workspace.settings import PipelineSettings


def check_settings_against(dataset: Dataset, settings: PipelineSettings) -> None:
    """So that they are refused now, and not after all the training."""
    if column := settings.debias.column:
        column_name(dataset.items, column)
    if dataset.given_ids is not None:
        settings.check_levels(dataset.given_ids.num_columns - 1)
    item_columns(dataset, settings.calibrate)
