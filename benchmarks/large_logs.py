"""Generate a large log and a catalogue with vectors, as Parquet.

python benchmarks/large_logs.py FOLDER --events 10000000 --items 1000000

Items lie in niches, and niches in departments, which their vectors show. A user stays in a niche
or moves to a related one. Within a niche, popularity has a long tail.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

DIMENSIONS, ITEMS_PER_NICHE, NICHES_PER_DEPARTMENT = 64, 100, 50
EVENTS_PER_USER, CHANCE_TO_MOVE = 10, 0.3
START, YEAR = 1_735_689_600_000, 365 * 86_400_000


def write_log(folder: Path, events: int, items: int, seed: int = 0) -> None:
    random, niches = np.random.default_rng(seed), max(1, items // ITEMS_PER_NICHE)
    niche_of = np.arange(items) % niches
    department_of = niche_of // NICHES_PER_DEPARTMENT
    vectors = 0.5 * random.standard_normal((items, DIMENSIONS), np.float32)
    for group in (niche_of, department_of):
        vectors += random.standard_normal((group.max() + 1, DIMENSIONS), np.float32)[group]

    user = np.sort(random.integers(events // EVENTS_PER_USER, size=events))
    first = np.flatnonzero(np.diff(user, prepend=-1))
    moves = np.cumsum(random.random(events) < CHANCE_TO_MOVE)
    moves -= moves[first].repeat(np.diff(first, append=events))
    niche = (random.integers(niches, size=user[-1] + 1)[user] + moves) % niches
    place = (items // niches * random.random(events) ** 2.5).astype(np.int64)
    time = np.sort(user * YEAR + random.integers(YEAR, size=events)) % YEAR + START

    folder.mkdir(parents=True, exist_ok=True)
    catalogue = {
        "item_id": _named("P", np.arange(items)),
        "department": _named("D", department_of),
        "price": random.integers(1, 200, items),
        "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSIONS),
    }
    log = {
        "user_id": _named("U", user),
        "item_id": _named("P", niche + place * niches),
        "timestamp": pa.array(time, pa.timestamp("ms")),
    }
    pq.write_table(pa.table(catalogue), folder / "items.parquet")
    pq.write_table(pa.table(log), folder / "events.parquet")


def _named(letter: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(letter, pa.array(numbers).cast(pa.string()), "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, default=10**6)
    parser.add_argument("--items", type=int, default=10**5)
    write_log(**vars(parser.parse_args()))
