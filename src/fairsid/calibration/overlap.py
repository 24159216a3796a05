"""Whether a log can tell an item's appeal from its position at all."""

import numpy as np

from fairsid.data.dataset import Dataset

MIN_OVERLAP = 0.05


def position_overlap(dataset: Dataset) -> float:
    """The share of the variance of log position that lies within items.

    It is near 1 for shuffled lists, and 0 if every item always has the same place.
    """
    assert dataset.impressions is not None
    items = dataset.impressions["item"].to_numpy()
    places = np.log(dataset.impressions["position"].to_numpy().astype(float))
    means = np.bincount(items, places) / np.bincount(items).clip(min=1)
    return float((places - means[items]).var() / places.var()) if np.ptp(places) else 0.0
