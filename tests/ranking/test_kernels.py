"""Compiled loops, against the same in NumPy or torch."""

import time
from threading import current_thread

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fairsid.compiled.selection import highest
from fairsid.data.histories import Histories, Queries
from fairsid.model.compiled_layers import gelu
from fairsid.model.rounded import Rounded
from fairsid.ragged import Ragged
from fairsid.ranking import keyed, lists
from fairsid.ranking.compiled_ranker import CompiledRanker
from fairsid.ranking.keyed import find, keys_of, pairs_of
from fairsid.ranking.neighbours import SEEDS
from fairsid.ranking.ranker import Ranker, RankerShape
from fairsid.ranking.restrictions import ItemMask
from fairsid.ranking.threads import in_threads
from fairsid.ranking.vector_index import VectorIndex
from fairsid.threads import shared_property

EXTREMES = st.sampled_from([-(2**31), -1, 0, 2**31 - 1])
KEYS = st.builds(keys_of, st.integers(0, 3), st.sampled_from([0, 1, 2, 3, 2**30 - 1]))


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@given(st.lists(EXTREMES | st.integers(-(2**31), 2**31 - 1), max_size=80), st.integers(0, 90))
def test_the_highest_are_those_of_a_stable_sort(values, count):
    expected = sorted(sorted(range(len(values)), key=lambda n: -values[n])[:count])
    assert highest(np.array(values, "i"), count).tolist() == expected


@pytest.mark.parametrize("spread", [1, 3, 1000, 2**31])
def test_the_highest_of_many_are_too(spread):
    random = np.random.default_rng(spread)
    for size, count in random.integers([100, 0], [5000, 120], (40, 2)):
        values = random.integers(-spread, spread, size).astype("i")
        for ordered in (values, np.sort(values), np.sort(values)[::-1].copy()):
            expected = np.sort(np.argsort(-ordered.astype(int), kind="stable")[:count])
            assert highest(ordered, count).tolist() == expected.tolist()


def test_threads_that_want_a_table_at_once_make_it_once(two_threads):
    class Owner:
        @shared_property
        def table(self):
            time.sleep(0.05)
            return object()

    owner = Owner()
    assert len(set(in_threads(lambda _: owner.table, range(4)))) == 1


@given(st.sets(KEYS), st.lists(KEYS))
def test_keys_are_found_in_any_order(keys, wanted):
    expected = [sorted(keys).index(key) if key in keys else -1 for key in wanted]
    assert find(np.array(sorted(keys), int), np.array(wanted, int)).tolist() == expected


def test_more_entries_than_a_key_has_bits_for_are_grouped_too(monkeypatch):
    monkeypatch.setattr(keyed, "PLACE_BITS", 2)
    groups = keyed.Groups.of(np.array([7, 3, 7, 7, 3, 9]))
    expected = [[3, 7, 9], [1, 0, 1, 1, 0, 2], [1, 0, 5], [4, 3, 5]]
    assert [part.tolist() for part in groups] == expected


def test_gelu_is_torch_s():
    values = torch.linspace(-30, 30, 4000)[None]
    expected = torch.nn.functional.gelu(values).numpy()
    np.testing.assert_allclose(gelu(values.numpy().copy()), expected, atol=1e-5)


@pytest.mark.parametrize(("widths", "outputs"), [([], 1), ([7], 3), ([5, 6], 1), ([64, 32], 2)])
@pytest.mark.parametrize("pairs", [0, 1, 97])
@torch.no_grad()
def test_a_compiled_ranker_gives_the_network_s_logits(widths, outputs, pairs):
    shape = RankerShape(features=list("abcdefg"), widths=widths, outputs=outputs)
    members = [Ranker(shape) for _ in range(3)]
    for parameter in (parameter for its in members for parameter in its.parameters()):
        parameter.normal_(std=0.3)
    ranker, table = Ranker.mean_of(members), 2 * torch.randn(7, pairs)
    ranker.low[:], ranker.high[:], ranker.mean[:], ranker.scale[:] = -2, 3, 0.5, torch.rand(7)
    table[0, ::3], table[1, ::4], has_history = torch.nan, -torch.inf, torch.rand(pairs) < 0.5
    found = CompiledRanker.of(ranker).logits(table.numpy(), has_history.numpy())
    np.testing.assert_allclose(found, ranker(ranker.scaled(table.T), has_history), atol=1e-4)


@pytest.mark.parametrize("dimensions", [[7], [5, 8], [128]])
@pytest.mark.parametrize("requests", [1, 14])
def test_an_8_bit_search_misses_only_what_rounding_explains(dimensions, requests):
    random, every = np.random.default_rng(0), np.arange(300)
    tables = [random.normal(1 + n, 1 + n, (300, d)).astype("f") for n, d in enumerate(dimensions)]
    queries = [random.normal(size=(requests, size)).astype("f") for size in dimensions]
    holds, mask = every % 7 > 0, ItemMask(every % 5 > 0)
    index = VectorIndex(holds, *(Rounded(table, every) for table in tables))
    exact = sum(query @ table.T for query, table in zip(queries, tables, strict=True))
    barred = random.random(exact.shape) < 0.1
    asked = queries, 20, keys_of(*barred.nonzero()), mask
    slack, admitted = 0.05 * exact.std(1), np.where(holds & mask.allowed & ~barred, exact, -np.inf)
    for keys in (index.best(*asked), index.near(*asked, 300)):
        rows, items = pairs_of(keys)
        assert np.bincount(pairs_of(np.unique(keys))[0]).tolist() == [20] * requests
        assert (admitted[rows, items] > (np.sort(admitted)[:, -20] - slack)[rows]).all()
    rows, items = pairs_of(np.unique(index.near(*asked, 1)))
    assert np.bincount(rows[np.isfinite(admitted[rows, items])]).tolist() == [20] * requests
    assert not len(index.near(*asked[:3], ItemMask(~holds), 50))


def test_the_nearest_cells_hold_most_of_the_best_items():
    random, every = np.random.default_rng(0), np.arange(10_040)
    table = random.normal(size=(60, 32))[random.integers(60, size=len(every))]
    table = (table + 0.7 * random.normal(size=table.shape)).astype("f")
    table /= np.linalg.norm(table, axis=1, keepdims=True)
    queries, index = table[-40:], VectorIndex(every < 10_000, Rounded(table, every[:10_000]))
    exact = keys_of(every[:40, None], (queries @ table[:10_000].T).argsort()[:, -20:])
    assert np.isin(exact, index.near([queries], 20, every[:0], None, 500)).mean() > 0.95


def test_neighbours_are_summed_over_a_history_s_weightiest_items(merchant):
    scorer, random = merchant.scorer, np.random.default_rng(0)
    histories = Ragged.from_lists([random.integers(200, size=size) for size in (3, 0, 150, 12)])
    profiles = scorer.profiles(
        Queries(Histories.bare(histories), np.zeros(4, int), np.zeros((4, 0), int))
    )
    keys, sums = profiles.neighbours
    matrices = {name: np.zeros((200, 200)) for name in scorer.state.activity.neighbours}
    for name, table in scorer.state.activity.neighbours.items():
        matrices[name][np.arange(200).repeat(table.lengths), table.items] = table.weights
    for row in range(len(histories)):
        back = np.arange(len(items := histories.row(row)))[::-1]
        fast, slow = (np.bincount(items, d**back / (d**back).sum(), 200) for d in (0.6, 0.92))
        seeds = np.isin(range(200), (-fast - slow).argsort()[:SEEDS]) & (slow > 0)
        near = np.bincount(items, 0.7**back * (back < min(8, scorer.model.settings.history)), 200)
        expected = {
            "near": near @ matrices["near"],
            "next_fast": fast * seeds @ matrices["next"],
            "lately_slow": slow * seeds @ matrices["lately"],
            "shared_items": 1 * seeds @ (matrices["shared"] > 0),
        }
        places = find(keys, keys_of(row, np.arange(200)))
        for name, column in expected.items():
            found = np.append(sums[name], 0)[places]
            np.testing.assert_allclose(found, column, rtol=1e-4, atol=1e-7, err_msg=name)


@pytest.mark.usefixtures("two_threads")
def test_batches_on_two_threads_give_each_request_its_own_list(merchant):
    queries = merchant.snapshot.queries(merchant.snapshot.newest_time)
    together, ranked = merchant.lists(queries, 10), lists.rank(merchant.scorer, queries, 10)
    np.testing.assert_array_equal(together[0], ranked.items)
    for row in range(0, len(queries), 37):
        for alone, whole in zip(merchant.lists(queries[row : row + 1], 10), together, strict=True):
            np.testing.assert_allclose(alone[0], whole[row], atol=1e-5)
    for side_by_side, own in ((True, 0), (False, 9)):
        threads = list(in_threads(lambda _: current_thread(), range(9), side_by_side))
        assert threads.count(current_thread()) == own
    with pytest.raises(ZeroDivisionError):
        list(in_threads(lambda n: 1 / n, [1, 2, 0, 3]))
    assert torch.get_num_threads() == 2
