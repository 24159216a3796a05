"""False wins and found gains of A/B tests on simulated users, looked at every day.

python -m benchmarks.live.experiments [--tests 200] [--users 20000] [--days 28]

Users differ widely in how often they come, click and spend, and the service's own hash deals
them into arms. A test stops at its first verdict, as an impatient reader's would.
"""

import argparse
from collections.abc import Iterator

import numpy as np

from fairsid.experiment.verdict import METRICS, Metric, Readout, judge
from fairsid.live.arms import Experiment


def looks(seed: int, users: int, days: int, gain: float, metric: Metric) -> Iterator[Readout]:
    random, test = np.random.default_rng(seed), Experiment.of("1=50,2=50", f"test {seed}")
    in_b = np.array([test.arm_of(f"user-{n}").name == "B" for n in range(users)])
    visits, keenness = random.lognormal(-2, 1, users), random.gamma(2, 0.25, users)
    totals, seen = {name: np.zeros(users) for name in METRICS}, np.zeros(users, bool)
    for _ in range(days):
        lists = random.poisson(visits)
        clicks = random.poisson(lists * keenness * (1 + gain * in_b))
        purchases = random.binomial(clicks, 0.1)
        revenue = purchases * random.lognormal(3, 1, users)
        for name, today in zip(METRICS, (clicks, purchases, revenue), strict=True):
            totals[name] += today
        seen |= lists > 0
        arms = [{name: its[seen & arm] for name, its in totals.items()} for arm in (~in_b, in_b)]
        yield judge(test, arms, metric, 0.05)


def run(tests: int, users: int, days: int, gain: float, metric: Metric = "clicks") -> dict:
    """Counts of tests. `covered` is at the first verdict, and `always covered` at every look."""
    found = dict.fromkeys(("better", "worse", "covered", "always covered", "shares off"), 0)
    for seed in range(tests):
        arms = [its.arms[1] for its in looks(seed, users, days, gain, metric)]
        covers = [(its := arm.gains[metric]) is None or its.low <= gain <= its.high for arm in arms]
        if stops := [day for day, arm in enumerate(arms) if arm.finding in ("better", "worse")]:
            found[arms[stops[0]].finding] += 1
            found["covered"] += covers[stops[0]]
        found["always covered"] += all(covers)
        found["shares off"] += any(arm.finding == "shares_off" for arm in arms)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=200)
    parser.add_argument("--users", type=int, default=20_000)
    parser.add_argument("--days", type=int, default=28)
    options = parser.parse_args()
    for gain, metric, scale in (
        (0, "clicks", 1),
        (0, "revenue", 1),
        (0.1, "clicks", 1),
        (0.1, "clicks", 3),
    ):
        found = run(options.tests, users := scale * options.users, options.days, gain, metric)
        print(
            f"{options.tests} tests of {users:,} users, {metric} {gain:+.0%}: {found}", flush=True
        )


if __name__ == "__main__":
    main()
