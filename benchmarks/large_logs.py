"""Generate a large log and a catalogue with vectors, as Parquet.

python benchmarks/large_logs.py FOLDER --events 10000000 --items 1000000

Items lie in niches, niches in aisles and aisles in departments, all of uneven sizes. Each level
adds to an item's vector, along axes of its own with a decaying spectrum, so clusters overlap as a
text encoder's do. Every item is chosen once, and the other events follow Zipf's law. A user has a
home niche, and chooses from it, its aisle or its department.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

DIMENSIONS, EVENTS_PER_USER, ZIPF_OFFSET = 64, 10, 50
# For niches, aisles and departments: their mean number of members, their share of a vector's
# variance, and the share of a user's events that stray so far from home.
MEMBERS, VARIANCES, REACHES = (50, 20, 30), (0.2, 0.2, 0.25), (0.6, 0.3, 0.1)
START, YEAR = 1_735_689_600_000, 365 * 86_400_000


def write_log(folder: Path, events: int, items: int, seed: int = 0) -> None:
    random = np.random.default_rng(seed)
    levels, vectors = _levels(random, items), _spread(random, items, 1 - sum(VARIANCES))
    for group, variance in zip(levels, VARIANCES, strict=True):
        vectors += _spread(random, group[-1] + 1, variance)[group]

    zipf = 1 / (random.permutation(items) + ZIPF_OFFSET)
    item = np.arange(items).repeat(1 + random.multinomial(events - items, zipf / zipf.sum()))
    homes = np.sort(random.choice(item, events // EVENTS_PER_USER))
    user, reach = np.empty(events, np.int64), random.choice(len(levels), events, p=REACHES)
    for level, group in enumerate(levels):  # Each event goes to a user whose home is that near.
        wanted = group[item[reach == level]]
        first, end = (group[homes].searchsorted(wanted, side) for side in ("left", "right"))
        user[reach == level] = (first + (end - first) * random.random(len(first))).astype(int)
    time, order = np.sort(random.integers(YEAR, size=events)) + START, random.permutation(events)

    folder.mkdir(parents=True, exist_ok=True)
    catalogue = {
        "item_id": _named("P", np.arange(items)),
        "department": _named("D", levels[-1]),
        "price": random.integers(1, 200, items),
        "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSIONS),
    }
    log = {
        "user_id": _named("U", user[order]),
        "item_id": _named("P", item[order]),
        "timestamp": pa.array(time, pa.timestamp("ms")),
    }
    pq.write_table(pa.table(catalogue), folder / "items.parquet")
    pq.write_table(pa.table(log), folder / "events.parquet")


def _levels(random: np.random.Generator, items: int) -> list[np.ndarray]:
    """Each item's niche, aisle and department. All three ascend."""
    levels = [np.arange(items)]
    for members in MEMBERS:
        below = levels[-1][-1] + 1
        shares = random.dirichlet(np.full(max(2, below // members), 2))
        levels.append(np.sort(random.choice(len(shares), below, p=shares))[levels[-1]])
    return levels[1:]


def _spread(random: np.random.Generator, count: int, variance: float) -> np.ndarray:
    spectrum = 1 / np.arange(4, DIMENSIONS + 4)
    axes = np.linalg.qr(random.standard_normal((DIMENSIONS, DIMENSIONS)))[0]
    scaled = np.sqrt(variance * spectrum / spectrum.sum())[:, None] * axes
    return random.standard_normal((count, DIMENSIONS), np.float32) @ scaled.astype("f")


def _named(letter: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(letter, pa.array(numbers).cast(pa.string()), "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, default=10**6)
    parser.add_argument("--items", type=int, default=10**5)
    write_log(**vars(parser.parse_args()))
