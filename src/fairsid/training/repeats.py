"""Whether a log's users choose things again, and so whether lists may hold what they have."""

import logging

import numpy as np

from fairsid.data.dataset import Dataset
from fairsid.data.events import Events, Part
from fairsid.ranking.settings import RecommendSettings

MIN_REPEAT_SHARE = 0.02

logger = logging.getLogger(__name__)


def excludes_seen(dataset: Dataset, settings: RecommendSettings, chosen: bool | None) -> bool:
    """chosen: what `exclude_seen=auto` gave before, which is kept."""
    if settings.exclude_seen != "auto":
        return settings.exclude_seen
    if chosen is not None:
        return chosen
    repeats = repeat_share(dataset.events)
    logger.info(
        "%.1f%% of validation targets are repeats, so seen items are %s.",
        100 * repeats,
        "excluded" if repeats < MIN_REPEAT_SHARE else "included",
    )
    return repeats < MIN_REPEAT_SHARE


def repeat_share(events: Events) -> float:
    """The share of the tuning targets that the user had chosen before."""
    repeated, keys = np.ones(len(events), bool), events.user * (events.item.max() + 1) + events.item
    repeated[np.unique(keys, return_index=True)[1]] = False
    return float(
        repeated[events.has_history & events.is_target & (events.part == Part.TUNE)].mean()
    )
