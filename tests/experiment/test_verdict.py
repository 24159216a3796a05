import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from fairsid.errors import InputError
from fairsid.experiment.verdict import METRICS, judge
from fairsid.live.arms import Experiment

simulate = runpy.run_path(Path(__file__).parents[2] / "benchmarks/live/experiments.py")["run"]


def readout(*arms):
    test = Experiment.of(",".join(["1=1"] * len(arms)))
    return judge(
        test, [dict.fromkeys(METRICS, np.array(its, float)) for its in arms], "clicks", 0.05
    )


def test_users_get_their_shares_and_another_label_deals_them_afresh():
    first, second = (Experiment.of("3=70, champion=20,3=10", label) for label in ("a b", "c"))
    arms = [(first.arm_of(str(n)).name, second.arm_of(str(n)).name) for n in range(5000)]
    shares = Counter(pair[0] for pair in arms)
    assert [shares[name] / 5000 for name in "ABC"] == pytest.approx([0.7, 0.2, 0.1], abs=0.02)
    assert arms.count(("B", "B")) / 5000 == pytest.approx(0.04, abs=0.01)
    assert Experiment.named(first.name) == first


@pytest.mark.parametrize("arms", ["1=100", "1=0,2=1", "1,2", "latest=1,2=1", "1=1,2=nan", ""])
def test_bad_arms_are_refused(arms):
    with pytest.raises(InputError, match="VERSION=SHARE"):
        Experiment.of(arms)


def test_daily_looks_give_few_false_wins_and_find_a_real_gain():
    same, better = simulate(20, 2000, 10, 0), simulate(4, 6000, 10, 0.5)
    assert same["better"] + same["worse"] + same["shares off"] <= 1
    assert better["better"] == better["always covered"] == 4


def test_the_users_that_it_asks_for_bring_a_verdict():
    control, other = [0, 1, 0, 3] * 100, [0, 1, 0, 3] * 90 + [0, 5, 0, 3] * 10
    early = readout(control, other)
    assert f"too early, about {early.arms[1].more_users:,} more users" in early.verdict[0]
    times = 1 + early.arms[1].more_users / early.users
    findings = [
        readout(control * n, other * n).arms[1].finding
        for n in (int(0.8 * times), int(1.1 * times))
    ]
    assert findings == ["too_early", "better"]
    assert readout(control * 500, control * 500).arms[1].finding == "no_difference"
    assert readout([0, 0], []).verdict == ["B against A is too early: too few users have clicks."]


def test_an_arm_that_lost_users_gets_no_verdict():
    lopsided = readout([0, 1] * 2500, [1, 1] * 2200)
    assert (lopsided.shares_as_planned, lopsided.arms[1].finding) == (False, "shares_off")
