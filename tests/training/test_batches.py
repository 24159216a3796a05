from collections import Counter

import numpy as np

from fairsid.data.events import Events
from fairsid.training.batches import PackedSequences


def events_with(user, basket):
    index = np.arange(len(user))
    return Events(np.array(user), index, np.array(basket), np.array(basket), 0 * index)


def test_each_event_but_a_user_s_first_is_a_target_once_and_no_sequence_mixes_users():
    user = np.repeat(np.arange(5), [1, 2, 4, 11, 5])
    batches = PackedSequences(events_with(user, range(23)), span=4).epoch(7)
    targets = Counter(target for batch in batches for target in batch.targets.tolist())
    assert targets == Counter(set(range(23)) - {0, 1, 3, 7, 18})
    for batch in batches:
        assert (batch.targets == batch.inputs + 1).all()
        assert batch.positions[0] == 0
        assert batch.positions.max() < 4
        continued = batch.positions[1:] > 0
        assert (batch.inputs.diff()[continued] == 1).all()


def test_any_item_of_the_next_basket_can_be_the_target():
    sequences = PackedSequences(events_with([0] * 5, [0, 1, 1, 1, 2]), span=8)
    orders = [sequences.epoch(8)[0].targets.tolist() for _ in range(30)]
    assert {order[0] for order in orders} == {1, 2, 3}
    assert {order[-1] for order in orders} == {4}
