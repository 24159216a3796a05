import numpy as np
import pandas as pd
import pytest

import fairsid
from fairsid.data.prepare import prepare
from fairsid.data.reading.inputs import read_inputs
from fairsid.data.reading.settings import DataSettings
from fairsid.data.split import SplitSettings

START, HOUR = 1_700_000_000, 3600


@pytest.fixture(scope="package")
def market():
    """Generated: users buy what they put in the cart, from the mask that their country likes."""
    random, rows = np.random.default_rng(0), []
    country = random.choice(["France", "Japan", "Peru"], 500, p=[0.6, 0.2, 0.2])
    for user in range(450):
        mask, clock = ["France", "Japan", "Peru"].index(country[user]), random.integers(2000)
        for _ in range(4):
            seen = random.choice(60, 3, replace=False) + 60 * mask
            kinds = random.permutation(["View", "View", "Add to cart"])
            for item, kind in [*zip(seen, kinds, strict=True), (seen[kinds.argmin()], "Purchase")]:
                clock += random.integers(1, 30)
                rows.append((f"u{user}", f"i{item}", START + HOUR * clock, kind, 1 + item % 3))
    events = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp", "event", "quantity"])
    items = pd.DataFrame(
        {"item_id": [f"i{n}" for n in range(200)], "aisle": 100 + np.arange(200) // 20}
    )
    items["title"] = [f"make{n % 7} thing{n % 11}" for n in range(200)]
    items["price"], items["vector"] = 1.5 + np.arange(200) % 9, list(random.normal(size=(200, 8)))
    users = pd.DataFrame({"user_id": [f"u{n}" for n in range(500)], "Country": country})
    return {"events": events, "items": items, "users": users}


@pytest.fixture(scope="package")
def merchant(market, quick):
    return fairsid.fit(**market, settings=quick | {"objective": "purchase"})


@pytest.fixture(scope="package")
def ledger(market):
    inputs = read_inputs(market["events"], market["items"], None, DataSettings(), market["users"])
    return prepare(inputs, SplitSettings(), ["purchase"])
