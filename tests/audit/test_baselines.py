from collections import Counter

import numpy as np
import pytest
import torch

from fairsid.audit.baselines import baseline_lists
from fairsid.data.events import Part


@pytest.fixture(scope="module")
def requests(dataset):
    return dataset.requests(Part.TEST).sample(20)


def test_best_sellers_are_the_most_trained_on_items_that_the_user_lacks(dataset, requests):
    lists = baseline_lists(dataset, torch.zeros(len(dataset.items), 2), requests, exclude_seen=True)
    counts = Counter(dataset.events.training.item.tolist())
    for row, found in enumerate(lists["best sellers"]):
        seen = set(requests.histories.row(row))
        expected = [count for item, count in counts.most_common() if item not in seen][:10]
        assert [counts[item] for item in found] == expected
        assert not any(seen & set(other[row]) for other in lists.values())


def test_with_repeats_allowed_own_items_come_first(dataset, requests):
    lists = baseline_lists(dataset, torch.eye(len(dataset.items)), requests, exclude_seen=False)
    for row in range(len(requests)):
        history = requests.histories.row(row)
        assert np.isin(lists["buy again"][row, : len(history)], history).all()
        assert lists["text neighbours"][row, 0] == history[-1]
