import numpy as np
import pandas as pd
import pytest

from fairsid.audit.bootstrap import compare_gaps
from fairsid.audit.evaluate import HeldOut
from fairsid.audit.results import Audit, Verdict
from fairsid.audit.summary import findings, headline
from fairsid.data.events import Part
from fairsid.ranking.replay import Trace


@pytest.fixture(scope="module")
def audit(recommender):
    return Audit(**recommender.bundle.audit)


def test_every_figure_is_a_mean_over_users_worked_out_row_by_row(dataset):
    requests, random = dataset.requests(Part.TEST), np.random.default_rng(0)
    prices, rows, lists = np.nan_to_num(dataset.items["price"].to_numpy()), [], []
    for row in range(len(requests)):
        history, targets = set(requests.histories.row(row)), set(requests.targets.row(row))
        pool = [*targets, *list(history)[:5], *random.integers(len(prices), size=30)]
        lists.append(items := random.permutation(list(set(pool)))[:10])
        [(_, activity)] = dataset.periods(requests.time[row : row + 1])
        shown, chosen = (
            np.bincount(activity.bands[list(its)], minlength=6) / len(its)
            for its in (items, targets)
        )
        hits = list(targets & set(items))
        repeats = len(history & set(items)) / 10
        rows.append(
            [len(hits), len(hits) / len(targets), prices[hits].sum(), repeats, *shown - chosen]
        )
    means = pd.DataFrame(rows).groupby(requests.user).mean().mean().to_numpy()
    found = HeldOut(dataset, Trace.of(dataset, requests)).quality(np.array(lists))
    assert [found.hits, found.recall, found.worth, found.repeats.slots] == pytest.approx(
        means[:4], rel=1e-5
    )
    assert found.demand_gap == pytest.approx(np.abs(means[4:]).sum() / 2)
    assert min(means[:4]) > 0


def test_a_gap_s_interval_holds_the_truth_about_95_times_in_100():
    random, held = np.random.default_rng(0), []
    for _ in range(40):
        surplus = np.array([0.5, 0.3, 0.2]) - random.multinomial(1, [0.3, 0.3, 0.4], 150)
        low, high = compare_gaps(surplus, 0 * surplus, np.arange(150))
        held.append(low <= 0.2 <= high and high - low < 0.2)
    assert np.mean(held) >= 0.85


def test_the_ages_cover_the_test_window_and_agree_with_the_headline(audit, dataset):
    ages, times = audit.by_age, dataset.requests(Part.TEST).time
    assert [its.from_hours for its in ages] == [0, *(its.to_hours for its in ages[:-1])]
    assert ages[-1].to_hours == pytest.approx(np.ptp(times) / 3_600_000, rel=0.1)
    assert audit.refresh_hours == pytest.approx(ages[-1].to_hours / 2, rel=0.4)
    mean = np.average([its.ndcg for its in ages], weights=[its.requests for its in ages])
    assert mean == pytest.approx(audit.model.ndcg, rel=0.2)


def test_the_summary_opens_with_the_decision_and_its_cause_in_no_metric_s_name(audit):
    reason = "Worse than buy again, beyond the 2% allowed: NDCG@10 0.1 against 0.2."
    rejected = headline(audit, Verdict(approved=False, reasons=[reason]))
    assert rejected == "Do not ship it. Worse than buy again, beyond the 2% allowed."
    assert headline(audit, Verdict(approved=True, reasons=[])).startswith("Ship it.")
    text, rule = " ".join(findings(audit)), audit.baselines[audit.best_baseline.rival]
    assert f"chose {audit.model.hits:.2f} on their next visit, against {rule.hits:.2f}" in text
    assert f"that is {100 * audit.model.worth:,.0f} for 100 lists" in text
    assert "assume a refresh every" in text
    assert not any(name in text for name in ("NDCG", "DGU", "O/E"))
