from dataclasses import replace

import numpy as np
import pytest

from fairsid.audit.bootstrap import compare
from fairsid.audit.evaluate import list_quality
from fairsid.audit.gate import GateSettings, decide, duel, judge
from fairsid.audit.probabilities import check_probabilities
from fairsid.calibration.examples import Evidence, held_out_logits
from fairsid.data.events import Part
from fairsid.ranking.replay import replay
from fairsid.recommend.recommender import Recommender


def verdict_for(gain, users):
    random = np.random.default_rng(0)
    theirs, noise = random.random(users), random.normal(0, 0.3, users)
    comparison = compare(
        "best sellers", theirs + gain + noise - noise.mean(), theirs, np.arange(users)
    )
    return decide([comparison], GateSettings())


@pytest.mark.parametrize(
    ("gain", "users", "approved", "words"),
    [
        (0.05, 5000, True, "Better than best sellers"),
        (-0.02, 5000, True, "Worse than best sellers:"),
        (-0.05, 5000, False, "beyond the margin of 5%"),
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
    times = dataset.requests(Part.TEST).time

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
    assert (itself.requests, itself.difference) == (len(times), 0)
    assert duel(recommender, champion(np.sort(times)[-8]), dataset, "").accuracy.requests == 7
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


def test_a_model_that_is_surely_less_fair_than_the_champion_is_rejected(recommender, dataset):
    facts = recommender.bundle.facts
    facts = facts.model_copy(update={"policy": facts.policy.at(-2)})
    biased = Recommender(replace(recommender.bundle, facts=facts), recommender.snapshot)
    found = duel(biased, recommender, dataset, "")
    requests, counts = dataset.requests(Part.TEST), np.bincount(dataset.events.item, minlength=960)
    lists = replay(biased.scorer, dataset, requests, 10).items
    assert found.dgu == pytest.approx(list_quality(lists, requests, counts).dgu)
    assert found.dgu_low < found.dgu - found.rival_dgu < found.dgu_high
    strict = judge(biased, recommender, dataset, GateSettings(margin=1, fairness_margin=0.05))
    assert (strict.approved, "Less fair" in strict.reasons[0]) == (False, True)
    assert judge(biased, recommender, dataset, GateSettings(margin=1, fairness_margin=2)).approved
