"""Learn what completes a cart: from the newest baskets, with all counts as of before them."""

from dataclasses import replace

import numpy as np

from fairsid.data.dataset import Dataset
from fairsid.data.events import Events
from fairsid.ragged import Array, Ragged
from fairsid.ranking.carts import regression
from fairsid.ranking.carts.baskets import Baskets, count_baskets
from fairsid.ranking.carts.evidence import CartEvidence, CartState
from fairsid.ranking.carts.record import Carts, Weights
from fairsid.ranking.keyed import distinct, find, keys_of, pairs_of
from fairsid.ranking.lists import batches
from fairsid.ranking.sources import BASE_LENGTH
from fairsid.ranking.sources.search import Admission
from fairsid.tokenizer.vectors import ItemVectors

HELD_OUT = 0.12  # The newest share of the events.
MAX_EVENTS = 2 * 10**6  # The newest that are read.
MIN_CARTS, MAX_CARTS, MAX_CART_SIZE = 30, 2000, 5


def fit_carts(dataset: Dataset, events: Events, vectors: ItemVectors) -> Carts | None:
    """events: the dataset's that may be known. None if too few of their baskets hold two items."""
    times, has_times = np.sort(events.time)[-MAX_EVENTS:], dataset.facts.has_times
    events, start = events[events.time >= times[0]], times[int((1 - HELD_OUT) * len(times))]
    baskets, starts = Baskets.of(events, has_times)
    usable = np.flatnonzero((events.time[starts] >= start) & (baskets.lengths > 1))
    if len(usable) < MIN_CARTS or start == times[0]:
        return None
    random, items = np.random.default_rng(0), len(dataset.items)
    chosen = random.permutation(usable)[:MAX_CARTS]
    sizes = random.integers(1, np.minimum(baskets.lengths[chosen] - 1, MAX_CART_SIZE) + 1)
    carts, rests = cut_baskets(baskets[chosen], sizes, random)
    users = events.user[starts[chosen]]
    histories = Ragged(events.item, events.user.searchsorted(users), starts[chosen])

    values, earlier = vectors.values.numpy(), events[events.time < start]
    sample = values[:: max(1, items // 10_000)]
    centre = sample.sum(0) / max(1, sample.any(1).sum())
    activity = replace(dataset, events=earlier).final_activity
    state = CartState(count_baskets(earlier, items, has_times), activity, values, centre)
    weights, means = _fit(state, carts, rests, histories)
    return Carts(count_baskets(events, items, has_times), centre, weights, means)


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


def _fit(
    state: CartState, carts: Ragged, rests: Ragged, histories: Ragged
) -> tuple[list[Weights], Weights]:
    parts = []
    for batch in batches(np.arange(len(carts))):
        evidence = CartEvidence(state, carts[batch], histories[batch])
        admission = Admission(carts[batch], None)
        general = evidence.candidates(admission, BASE_LENGTH)
        keys = distinct(np.append(general, evidence.own_candidates(admission, BASE_LENGTH)))
        columns = evidence.features(keys)
        labels = find(distinct(keys_of(*rests[batch].pairs())), keys) >= 0
        table = np.array(list(columns.values()), "f").T
        parts.append((batch[pairs_of(keys)[0]], table, labels, find(general, keys) >= 0))
    rows, table, labels, is_general = map(np.concatenate, zip(*parts, strict=True))
    names, has_history = np.array(list(columns)), histories.lengths[rows] > 0
    # As NDCG weighs them: a large basket's many hits count for no more than a small one's few.
    gains = labels / np.sqrt(rests.lengths[rows])

    def fitted(kept: Array, used: Array) -> Weights:
        features = table[kept].compress(used, 1)
        starts = np.flatnonzero(np.diff(rows[kept], prepend=-1))
        weights = regression.softmax(features, starts, gains[kept])
        slope, bias = regression.logistic((features @ weights)[:, None], labels[kept])
        return dict(zip(names[used].tolist(), (slope * weights).tolist(), strict=True)) | {
            "bias": float(bias)
        }

    anonymous = fitted(is_general, ~np.char.startswith(names, "own."))
    returning = np.count_nonzero(histories.lengths) >= MIN_CARTS
    known = fitted(has_history, names != "") if returning else anonymous
    return [anonymous, known], dict(zip(names.tolist(), table.mean(0).tolist(), strict=True))
