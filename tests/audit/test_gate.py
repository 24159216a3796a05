from dataclasses import replace

import numpy as np
import pytest

from fairsid.audit.bootstrap import compare
from fairsid.audit.evaluate import HeldOut
from fairsid.audit.gate import GateSettings, decide, duel, judge
from fairsid.audit.probabilities import check_probabilities
from fairsid.calibration.examples import Evidence, held_out_logits
from fairsid.data.events import Part
from fairsid.ranking.replay import Trace, replay
from fairsid.recommend.recommender import Recommender


def verdict_for(gain, users):
    random = np.random.default_rng(0)
    theirs, noise = random.random(users), random.normal(0, 0.3, users)
    comparison = compare(
        "best sellers", theirs + gain + noise - noise.mean(), theirs, np.arange(users)
    )
    return decide([comparison], 0.05)


@pytest.mark.parametrize(
    ("gain", "users", "approved", "words"),
    [
        (0.05, 5000, True, "Better than best sellers"),
        (-0.02, 5000, True, "Behind best sellers, but not surely by more than the 5% allowed"),
        (-0.05, 5000, False, "Worse than best sellers, beyond the 5% allowed"),
        (-0.05, 30, True, "Inconclusive"),
        (-0.05, 30, True, "evidence is thin"),
    ],
)
def test_only_a_proven_loss_beyond_the_margin_rejects(gain, users, approved, words):
    verdict = verdict_for(gain, users)
    assert verdict.approved == approved
    assert words in " ".join(verdict.reasons)


def test_the_interval_counts_users_not_requests():
    gains = np.random.default_rng(0).normal(size=400)
    repeated = compare("x", gains.repeat(9), np.zeros(3600), np.arange(400).repeat(9))
    assert repeated.high - repeated.low == pytest.approx(2 * 1.96 * gains.std() / 20, rel=0.1)


def test_requests_that_the_champion_may_have_trained_on_do_not_count(recommender, dataset):
    times, users = dataset.requests(Part.TEST).time, dataset.requests(Part.TEST).user

    def champion(newest):
        facts = recommender.bundle.facts
        changes = {
            "hashes": {"training_events": "other", "events": "other"},
            "newest_training_time": newest,
            "window_starts": [newest - 9, newest + 1],
        }
        facts = facts.model_copy(update={"data": facts.data.model_copy(update=changes)})
        return Recommender(replace(recommender.bundle, facts=facts), recommender.snapshot)

    itself = duel(recommender, recommender, dataset, "itself").accuracy
    assert (itself.users, itself.difference) == (len(set(users)), 0)
    later = duel(recommender, champion(np.sort(times)[-8]), dataset, "").accuracy
    assert later.users == len(set(users[np.argsort(times)[-7:]]))
    assert duel(recommender, champion(times.max()), dataset, "") is None
    assert judge(recommender, champion(times.max()), dataset, GateSettings()).approved
    stale = judge(recommender, champion(times.max() + 10**9), dataset, GateSettings())
    assert (stale.approved, "cut short" in stale.reasons[0]) == (False, True)


def test_probabilities_that_are_worse_than_a_constant_are_rejected(recommender, dataset):
    bundle = recommender.bundle
    overconfident = replace(bundle.calibrator, shifts=bundle.calibrator.shifts + 4)
    held_out = held_out_logits(recommender.scorer, dataset, Part.FIT, 10)
    evidence = Evidence.of(*held_out, overconfident.outcomes)
    checked = check_probabilities(recommender.scorer, overconfident, dataset, evidence)
    audit = bundle.audit | {"calibration": checked}
    verdict = judge(
        Recommender(replace(bundle, audit=audit), recommender.snapshot),
        None,
        dataset,
        GateSettings(),
    )
    assert (verdict.approved, "worse than a constant" in verdict.reasons[0]) == (False, True)
    assert "off by more than a factor of 2" in verdict.reasons[1]


def with_audit(recommender, budget=0.02, **changes):
    bundle = recommender.bundle
    facts = bundle.facts.model_copy(update={"settings": {"debias": {"budget": budget}}})
    return Recommender(
        replace(bundle, audit=bundle.audit | changes, facts=facts), recommender.snapshot
    )


def test_a_model_may_trail_a_baseline_by_the_budget_and_no_more(recommender, dataset):
    behind = compare("best sellers", np.full(900, 0.48), np.full(900, 0.5), np.arange(900))
    for budget, approved in {0.02: False, 0.05: True}.items():
        candidate = with_audit(recommender, budget, comparisons=[behind])
        verdict = judge(candidate, None, dataset, GateSettings())
        assert (verdict.approved, "Worse" in verdict.reasons[0]) == (approved, not approved)


@pytest.mark.parametrize(("rule", "approved"), [(0.3, False), (0.9, True)])
def test_the_gap_has_a_limit_with_no_champion_unless_the_best_rule_s_is_wider(
    recommender, dataset, rule, approved
):
    rules = {
        n: its | {"demand_gap": rule} for n, its in recommender.bundle.audit["baselines"].items()
    }
    candidate = with_audit(recommender, gap_interval=(0.6, 0.7), baselines=rules)
    assert judge(candidate, None, dataset, GateSettings()).approved == approved
    assert judge(candidate, None, dataset, GateSettings(max_gap=0.65)).approved


def test_a_model_that_is_surely_less_fair_than_the_champion_is_rejected(recommender, dataset):
    facts = recommender.bundle.facts
    facts = facts.model_copy(update={"policy": facts.policy.at(-2)})
    biased = Recommender(replace(recommender.bundle, facts=facts), recommender.snapshot)
    found = duel(biased, recommender, dataset, "")
    requests = Trace.spread(dataset, dataset.requests(Part.TEST))
    lists = replay(biased.scorer, dataset, requests, 10).items
    assert found.demand_gap == pytest.approx(HeldOut(dataset, requests).quality(lists).demand_gap)
    assert found.gap_low < found.demand_gap - found.rival_demand_gap < found.gap_high
    strict = judge(biased, recommender, dataset, GateSettings(margin=1, fairness_margin=0.05))
    assert (strict.approved, "Less fair" in strict.reasons[0]) == (False, True)
    assert judge(biased, recommender, dataset, GateSettings(margin=1, fairness_margin=2)).approved
