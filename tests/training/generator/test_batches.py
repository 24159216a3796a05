from collections import Counter

import numpy as np
import pytest

from fairsid.training.generator.batches import PackedSequences


def test_each_event_but_a_user_s_first_is_a_target_once_and_no_sequence_mixes_users(events_of):
    user = np.repeat(np.arange(5), [1, 2, 4, 11, 5])
    batches = PackedSequences(events_of(user, range(23)), span=4).epoch(7)
    targets = Counter(target for batch in batches for target in batch.targets.tolist())
    assert targets == Counter(set(range(23)) - {0, 1, 3, 7, 18})
    for batch in batches:
        assert (batch.targets == batch.inputs + 1).all()
        assert batch.positions[0] == 0
        assert batch.positions.max() < 4
        continued = batch.positions[1:] > 0
        assert (batch.inputs.diff()[continued] == 1).all()


def test_any_item_of_the_next_basket_can_be_the_target(events_of):
    sequences = PackedSequences(events_of([0] * 5, range(5), [0, 1, 1, 1, 2]), span=8)
    orders = [sequences.epoch(8)[0].targets.tolist() for _ in range(30)]
    assert {order[0] for order in orders} == {1, 2, 3}
    assert {order[-1] for order in orders} == {4}


def test_a_large_basket_mostly_predicts_the_next_one_and_never_another_user_s(events_of):
    events = events_of([0] * 80 + [1] * 2, range(82), [0] * 40 + [1] * 40 + [2, 3])
    pairs = [
        pair
        for _ in range(20)
        for batch in PackedSequences(events, span=8).epoch(99)
        for pair in zip(batch.inputs.tolist(), batch.targets.tolist(), strict=True)
    ]
    ahead = [target >= 40 for given, target in pairs if given < 40]
    assert np.mean(ahead) == pytest.approx(1 - 4 / 40, abs=0.04)
    assert all((given < 80) == (target < 80) for given, target in pairs)
