from collections import Counter
from itertools import product

import numpy as np
import pytest

from fairsid.data.counts import cooccurrence
from fairsid.data.counts.cooccurrence import chosen_near, shared_users, strongest
from fairsid.data.counts.counting import count_activity


@pytest.fixture
def events(events_of):
    random = np.random.default_rng(0)
    return events_of(np.sort(random.integers(20, size=150)), random.integers(30, size=150))


def dense(neighbours, items=30):
    matrix = np.zeros((len(neighbours.lengths), items))
    matrix[np.arange(len(matrix)).repeat(neighbours.lengths), neighbours.items] = neighbours.weights
    return matrix


def test_near_items_add_one_over_their_distance_and_only_the_strongest_are_kept(events):
    expected = np.zeros((30, 30))
    for a, b in product(range(150), repeat=2):
        if (
            0 < abs(a - b) <= 3
            and events.user[a] == events.user[b]
            and events.item[a] != events.item[b]
        ):
            expected[events.item[a], events.item[b]] += 1 / abs(a - b)
    assert dense(strongest([chosen_near(events, 30)], 30)) == pytest.approx(expected)
    kept = np.sort(dense(strongest([chosen_near(events, 30)], 4)))
    assert kept[:, -4:] == pytest.approx(np.sort(expected)[:, -4:])
    assert not kept[:, :-4].any()


@pytest.mark.parametrize("chunk", [50, 10**6])
def test_shared_users_are_a_damped_cosine_however_it_is_chunked(events, monkeypatch, chunk):
    monkeypatch.setattr(cooccurrence, "PAIRS_PER_CHUNK", chunk)
    owned = np.zeros((20, 30))
    for place, count in Counter(zip(events.user, events.item, strict=True)).items():
        owned[place] = count**0.5
    scaled = owned / ((owned**2).sum(0) + 2) ** 0.5
    expected = (
        scaled.T @ (scaled / ((owned > 0).sum(1, keepdims=True) + 2) ** 0.5) * (1 - np.eye(30))
    )
    ones = np.ones(150, "f")
    assert dense(strongest(shared_users(events, 30, ones, ones), 30)) == pytest.approx(
        expected, abs=1e-6
    )


def test_a_hidden_item_leaves_no_trace(events):
    hidden, segments = np.arange(30) % 4 == 0, np.arange(20)[:, None] % 2
    whole = count_activity(events, np.ones(30, bool), segments)
    rest = whole.without(hidden)
    assert not any(
        np.nan_to_num(its[hidden]).any() for its in (*rest.columns.values(), rest.timeline)
    )
    for name, neighbours in whole.neighbours.items():
        assert (
            dense(rest.neighbours[name]) == dense(neighbours) * ~hidden * ~hidden[:, None]
        ).all()
    assert (dense(rest.favourites) == dense(whole.favourites) * ~hidden).all()
