"""Learn what completes a cart: from the newest baskets, with all counts as of before them."""

from dataclasses import replace
from itertools import compress

import numpy as np

from fairsid.data.dataset import Dataset
from fairsid.data.events import Events
from fairsid.ragged import Array, Ragged
from fairsid.ranking.carts.baskets import MAX_EVENTS, Baskets, count_baskets
from fairsid.ranking.carts.evidence import MAX_CART_SIZE, CartEvidence, CartState
from fairsid.ranking.carts.learning import fit_model
from fairsid.ranking.carts.record import CartModel, Carts
from fairsid.ranking.keyed import distinct, find, keys_of, pairs_of
from fairsid.ranking.lists import batches
from fairsid.ranking.sources import BASE_LENGTH
from fairsid.ranking.sources.admission import Admission
from fairsid.tokenizer.vectors import ItemVectors

HELD_OUT = 0.12  # The newest share of the events.
MIN_BASKETS, MIN_FOR_A_NETWORK = 30, 500
MAX_CARTS, CARTS_PER_BASKET = 3000, 2


def fit_carts(dataset: Dataset, events: Events, vectors: ItemVectors) -> Carts | None:
    """events: the dataset's that may be known. None if too few of their baskets hold two items."""
    times, has_times = np.sort(events.time)[-MAX_EVENTS:], dataset.facts.has_times
    events, start = events[events.time >= times[0]], times[int((1 - HELD_OUT) * len(times))]
    baskets, starts = Baskets.of(events, has_times)
    usable = np.flatnonzero((events.time[starts] >= start) & (baskets.lengths > 1))
    if len(usable) < MIN_BASKETS or start == times[0]:
        return None
    random, items = np.random.default_rng(0), len(dataset.items)
    chosen = np.tile(random.permutation(usable), CARTS_PER_BASKET)[:MAX_CARTS]
    sizes = random.integers(1, np.minimum(baskets.lengths[chosen] - 1, MAX_CART_SIZE) + 1)
    carts, rests = cut_baskets(baskets[chosen], sizes, random)
    users = events.user[starts[chosen]]
    histories = Ragged(events.item, events.user.searchsorted(users), starts[chosen])

    values, earlier = vectors.values.numpy(), events[events.time < start]
    sample = values[:: max(1, items // 10_000)]
    centre = sample.sum(0) / max(1, sample.any(1).sum())
    activity = replace(dataset, events=earlier).final_activity
    counts, known = (
        count_baskets(earlier, items, has_times),
        earlier.histories(np.unique(earlier.user)),
    )
    models = _fit(CartState(counts, activity, known, values, centre), carts, rests, histories)
    return Carts(count_baskets(events, items, has_times), centre, models)


def cut_baskets(
    baskets: Ragged, sizes: Array, random: np.random.Generator
) -> tuple[Ragged, Ragged]:
    """So many of each basket's items, drawn at random, and the rest."""
    rows, items = baskets.pairs()
    shuffled = Ragged.from_lengths(
        items[np.argsort(rows + random.random(len(rows)))], baskets.lengths
    )
    cuts = shuffled.starts + sizes
    return replace(shuffled, ends=cuts), replace(shuffled, starts=cuts)


def _fit(state: CartState, carts: Ragged, rests: Ragged, histories: Ragged) -> list[CartModel]:
    parts = []
    for batch in batches(np.arange(len(carts))):
        evidence = CartEvidence(state, carts[batch], histories[batch])
        admission = Admission(carts[batch], None)
        general = evidence.candidates(admission, BASE_LENGTH)
        keys = distinct(general, evidence.own_candidates(admission, BASE_LENGTH))
        columns = evidence.features(keys)
        labels = find(distinct(keys_of(*rests[batch].pairs())), keys) >= 0
        table = np.array(list(columns.values()), "f").T
        parts.append((batch[pairs_of(keys)[0]], table, labels, find(general, keys) >= 0))
    rows, table, labels, is_general = map(np.concatenate, zip(*parts, strict=True))
    # As NDCG weighs them: a large basket's many hits count for little more than a small one's few.
    gains, returning = labels / np.sqrt(rests.lengths[rows]), histories.lengths > 0

    def fitted(with_users: bool, with_history: bool) -> CartModel:
        with_history &= int(returning.sum()) >= CARTS_PER_BASKET * MIN_BASKETS
        left_out = ("own.",) * (not with_history) + ("together.users.",) * (not with_users)
        used = [not name.startswith(left_out) for name in columns]
        kept = returning[rows] if with_history else is_general
        kept = kept if with_users else kept & (rows < MAX_CARTS // 4)
        deep = with_users and len(distinct(rows[kept])) >= CARTS_PER_BASKET * MIN_FOR_A_NETWORK
        names = list(compress(columns, used))
        return fit_model(names, table[kept].compress(used, 1), rows[kept], gains[kept], deep)

    return [fitted(users, history) for users in (False, True) for history in (False, True)]
