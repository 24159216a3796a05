"""A generated shop, for the demo and for tests. No product, brand or shopper in it is real."""

from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from fairsid.ragged import Array

# Within a department, shoppers tend to move on from each product to the next.
DEPARTMENTS = {
    "Camping": "tent, sleeping bag, sleeping mat, camp stove, lantern",
    "Coffee": "coffee grinder, espresso maker, milk frother, coffee beans, espresso cups",
    "Baking": "mixing bowl, whisk, cake tin, cooling rack, piping set",
    "Cycling": "bike helmet, bike lock, bike lights, tyre pump, pannier bag",
    "Garden": "flower seeds, trowel, plant pots, watering can, pruning shears",
    "Drawing": "sketchbook, pencil set, watercolour paints, paint brushes, easel",
    "Running": "running shoes, running socks, water bottle, sports watch, foam roller",
    "Pets": "dog bed, dog lead, food bowl, chew toy, grooming brush",
}
BRANDS = ("Alderwyn", "Brisko", "Corvane", "Dunmere", "Eskel", "Fennwick")
STYLES = ("budget", "classic", "compact", "premium")
# The chance that a shown item is looked at is `position ** -decay`. Relevance is unaffected.
POSITION_DECAY = {"desktop": 0.5, "mobile": 1.0}
PURCHASE_RATE = 0.3
LIST_LENGTH = 6
START, DAY, DAYS = np.datetime64("2025-01-01", "s"), 86_400, 365
NOTICE = """\
Generated data. fairsid made up this shop: no product, brand or shopper in it is real.
An item shown at position p is looked at with probability p^-0.5 on desktop and p^-1 on mobile.
"""


def generate_shop(users: int = 3000, seed: int = 0) -> dict[str, pa.Table]:
    """The tables `events`, `items` and `impressions`."""
    random = np.random.default_rng(seed)
    names = [name.split(", ") for name in DEPARTMENTS.values()]
    grid = product(*map(range, (len(names), len(names[0]), len(BRANDS), len(STYLES))))
    department, kind, brand, style = traits = random.permutation(list(grid)).T
    appeal = -0.8 * np.log(random.permutation(len(kind)) + 3)
    launch = np.where(random.random(len(kind)) < 0.1, random.uniform(0, DAYS * DAY, len(kind)), 0)
    items = {
        "item_id": np.char.mod("P%04d", np.arange(len(kind))),
        "title": [f"{BRANDS[b]} {STYLES[s]} {names[d][k]}" for d, k, b, s in traits.T],
        "department": np.array(list(DEPARTMENTS))[department],
        "brand": np.array(BRANDS)[brand],
    }

    def liking(trait: Array, strength: float) -> Array:
        return strength * (trait == random.integers(trait.max() + 1, size=(users, 1)))

    taste = appeal + liking(department, 3) + liking(department, 2) + liking(brand, 2)
    taste += liking(style, 1.5)
    visits = np.minimum(2 + random.geometric(1 / 7, users), 40)
    clock = random.uniform(0, 0.9 * DAYS * DAY, users)
    pace = (DAYS * DAY - clock) / visits
    last = np.full(users, -1)

    events, impressions = [], []
    for visit in range(visits.max()):
        who = np.flatnonzero(visits > visit)
        clock[who] += pace[who] * random.uniform(0.6, 1, len(who))
        before = last[who, None]
        follows = (department == department[before]) & (kind == (kind[before] + 1) % len(names[0]))
        utility = taste[who] + 3 * follows * (before >= 0)
        utility[launch > clock[who, None]] = -np.inf
        last[who] = (utility + random.gumbel(size=utility.shape)).argmax(1)

        shown = _show(utility, appeal, random)
        user, time = who.repeat(LIST_LENGTH), clock[who].repeat(LIST_LENGTH)
        impressions.append(shown | {"user_id": user, "timestamp": time})
        bought = shown["purchase"] & (shown["item_id"] != last[user])
        chosen = {
            "user_id": np.append(who, user[bought]),
            "item_id": np.append(last[who], shown["item_id"][bought]),
            "timestamp": np.append(clock[who], time[bought]) + 60,
        }
        events.append(chosen)
        taste[chosen["user_id"], chosen["item_id"]] = -np.inf  # Nobody buys the same thing twice.

    lists = _table(impressions, items["item_id"])
    requests = np.char.mod("R%06d", np.arange(len(lists)) // LIST_LENGTH)
    return {
        "events": _table(events, items["item_id"]).sort_by("timestamp"),
        "items": pa.table(items),
        "impressions": lists.add_column(0, "request_id", [requests]).sort_by("timestamp"),
    }


def write_shop(folder: Path) -> dict[str, Path]:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "GENERATED.txt").write_text(NOTICE)
    paths = {}
    for name, table in generate_shop().items():
        paths[name] = folder / f"{name}.csv"
        csv.write_csv(table, paths[name])
    return paths


def _show(utility: Array, appeal: Array, random: np.random.Generator) -> dict[str, Array]:
    """The shop's old recommender: roughly relevant items, best sellers roughly first."""
    items = np.argsort(-utility - 1.3 * random.gumbel(size=utility.shape))[:, :LIST_LENGTH]
    order = np.argsort(-appeal[items] - random.normal(size=items.shape))
    items = np.take_along_axis(items, order, 1)
    chance = np.exp(utility) / np.exp(utility).sum(1, keepdims=True)
    relevance = np.take_along_axis(chance / (chance + 0.03), items, 1).ravel()
    device = random.integers(len(POSITION_DECAY), size=len(items)).repeat(LIST_LENGTH)
    position = np.tile(np.arange(1, LIST_LENGTH + 1), len(items))
    looked_at = position ** -np.array(list(POSITION_DECAY.values()))[device]
    click = random.random(len(position)) < looked_at * relevance
    return {
        "item_id": items.ravel(),
        "position": position,
        "device": np.array(list(POSITION_DECAY))[device],
        "click": click,
        "purchase": click & (random.random(len(click)) < PURCHASE_RATE),
    }


def _table(visits: list[dict[str, Array]], item_ids: Array) -> pa.Table:
    columns = {name: np.concatenate([visit[name] for visit in visits]) for name in visits[0]}
    readable = {
        "user_id": np.char.mod("U%04d", columns.pop("user_id")),
        "item_id": item_ids[columns.pop("item_id")],
        "timestamp": START + columns.pop("timestamp").astype(np.int64),
    }
    rest = {name: c.astype(np.int8) if c.dtype == bool else c for name, c in columns.items()}
    return pa.table(readable | rest)
