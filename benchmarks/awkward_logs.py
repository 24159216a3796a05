"""The default model beside its best baseline, on generated logs that lack something.

python benchmarks/awkward_logs.py
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import fairsid
from fairsid.audit.gate import decide
from fairsid.audit.results import Audit
from fairsid.data.sample import generate_shop
from fairsid.training.debias import DebiasSettings


def grocery(users: int = 600, items: int = 800) -> pd.DataFrame:
    """Baskets of the user's own staples, with a few popular extras."""
    random, rows = np.random.default_rng(0), []
    demand = 1 / np.arange(5, items + 5)
    demand /= demand.sum()
    for user in range(users):
        staples = random.choice(items, 15, replace=False, p=demand)
        habit = random.beta(1, 2, len(staples))
        for day in random.choice(365, random.integers(2, 12), replace=False):
            basket = [*staples[random.random(15) < habit], *random.choice(items, 2, p=demand)]
            rows += [(f"u{user}", f"i{item}", 1_735_689_600 + 86_400 * day) for item in basket]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def logs() -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame | None]]:
    shop = {name: table.to_pandas() for name, table in generate_shop(1500, seed=1).items()}
    yield "no catalogue", shop["events"], None
    yield "no timestamps", shop["events"].drop(columns="timestamp"), shop["items"]
    yield "baskets, repeat buying", grocery(), None
    small = generate_shop(280, seed=2)
    yield "3,000 events", small["events"][:3000].to_pandas(), small["items"].to_pandas()


def main() -> None:
    rows = {}
    for name, events, items in logs():
        audit = Audit.model_validate(fairsid.fit(events, items).bundle.audit)
        best = audit.best_baseline
        rows[name] = {
            "events": len(events),
            "NDCG@10": audit.model.ndcg,
            "best baseline": best.rival,
            "its NDCG@10": best.rival_ndcg,
            "difference from": best.low,
            "to": best.high,
            "approved": decide(audit.comparisons, DebiasSettings().budget).approved,
        }
    print(pd.DataFrame.from_dict(rows, orient="index").round(4).to_string())


if __name__ == "__main__":
    main()
