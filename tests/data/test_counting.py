from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy import sparse

from fairsid.data.counts.cooccurrence import chosen_near, following, near, shared_users
from fairsid.data.counts.counting import count_activity
from fairsid.data.counts.strongest import of_product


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
    assert chosen_near(events, 30).toarray() == pytest.approx(expected)
    kept = np.sort(dense(near(events, 30, 4)))
    assert kept[:, -4:] == pytest.approx(np.sort(expected)[:, -4:])
    assert not kept[:, :-4].any()


def test_what_follows_counts_most_by_the_later_event_s_weight(events):
    weights, expected = np.random.default_rng(1).uniform(0.1, 1, 150), np.zeros((30, 30))
    for a, b in product(range(150), repeat=2):
        if 0 < b - a <= 8 and events.user[a] == events.user[b] and events.item[a] != events.item[b]:
            expected[events.item[a], events.item[b]] += weights[b] / (b - a)
    totals = np.bincount(events.item, weights, 30) + 2
    expected = (expected + 0.3 * expected.T) / np.outer(totals, totals) ** 0.5
    assert dense(following(events, 30, weights, 30)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("count", [1, 7, 40])
def test_a_product_keeps_each_row_s_heaviest_and_of_equal_ones_the_first(count):
    left, right = np.random.default_rng(0).poisson(0.3, (2, 30, 30))
    expected = left @ right
    np.put_along_axis(expected, np.argsort(-expected, stable=True)[:, count:], 0, 1)
    found = of_product(sparse.csr_array(left), sparse.csr_array(right), count, diagonal=True)
    assert (dense(found) == expected).all()


def test_shared_users_are_a_damped_cosine(events):
    owned = np.zeros((20, 30))
    for place, count in Counter(zip(events.user, events.item, strict=True)).items():
        owned[place] = count**0.5
    scaled = owned / ((owned**2).sum(0) + 2) ** 0.5
    expected = (
        scaled.T @ (scaled / ((owned > 0).sum(1, keepdims=True) + 2) ** 0.5) * (1 - np.eye(30))
    )
    ones = np.ones(150, "f")
    assert dense(shared_users(events, 30, ones, ones, 30)) == pytest.approx(expected, abs=1e-6)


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
