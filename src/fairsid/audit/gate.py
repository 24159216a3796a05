"""The gate: promote a candidate unless it is clearly worse than the champion or a baseline."""

import numpy as np
from pydantic import Field

from fairsid.audit.bootstrap import compare, compare_gaps
from fairsid.audit.exposure import Exposure
from fairsid.audit.metrics import K, gap, group_unfairness, ndcg, user_weights
from fairsid.audit.results import BEST_SELLERS, CONSTANT, OURS, Audit, Comparison, Duel, Verdict
from fairsid.calibration.fitting import MIN_EACH_CLASS
from fairsid.data.counts.activity import popularity_groups
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part
from fairsid.ranking.replay import Trace, replay
from fairsid.recommend.recommender import Recommender
from fairsid.settings import Settings

THIN_EVIDENCE = 300
# A log has lost its order if both models keep less than this share of the lead over best sellers.
MIN_KEPT_LEAD = 0.25


class GateSettings(Settings):
    margin: float | None = Field(
        None,
        ge=0,
        le=1,
        description="Reject a model whose NDCG@10 is surely over this share below a rival's. "
        "null: debias.budget.",
    )
    max_gap: float = Field(
        0.5,
        ge=0,
        le=1,
        description="Reject one whose demand gap is surely above this, and the best baseline's.",
    )
    fairness_margin: float = Field(
        0.1,
        ge=0,
        description="Reject one whose demand gap is surely this much above the champion's.",
    )
    calibration_margin: float = Field(
        2, gt=1, description="Reject one whose probabilities are surely off by this factor."
    )
    approval: bool = Field(
        False, description="Hold a model that passes until a person runs `fairsid models promote`."
    )


def judge(
    candidate: Recommender, champion: Recommender | None, dataset: Dataset, settings: GateSettings
) -> Verdict:
    """Both models have their audited weights, and a snapshot of this dataset."""
    audit, rival = Audit.model_validate(candidate.bundle.audit), champion and champion.version
    name = f"the champion (version {rival})"
    found = duel(candidate, champion, dataset, name) if champion else None
    budget = candidate.bundle.facts.settings["debias"]["budget"]
    margin = budget if settings.margin is None else settings.margin
    if champion and (doubt := _doubt_about_the_log(audit, champion, found, dataset, margin)):
        return Verdict(approved=False, reasons=[doubt], rival=rival, doubts_the_log=True)
    comparisons = audit.comparisons + ([found.accuracy] if found else [])
    verdict, losses = decide(comparisons, margin), sum(its.fails(margin) for its in comparisons)
    faults = _miscalibrations(audit, settings) + _unfairness(audit, found, settings)
    if champion and not found:
        verdict.reasons.append(
            "Not compared with the champion: no request is newer than its training."
        )
    return Verdict(
        approved=verdict.approved and not faults,
        reasons=[*verdict.reasons[:losses], *faults, *verdict.reasons[losses:]],
        rival=rival,
        champion=found.accuracy if found else None,
    )


def duel(ours: Recommender, theirs: Recommender, dataset: Dataset, rival: str) -> Duel | None:
    """On the test requests that neither may have trained on. None if there is no such request."""
    requests, models = dataset.requests(Part.TEST), (ours, theirs)
    for trained_on in (model.bundle.facts.data for model in models):
        another_log = (
            trained_on.hashes["training_events"] != dataset.facts.hashes["training_events"]
        )
        if another_log or trained_on.window_starts:
            requests = requests[requests.time > trained_on.newest_time_before_test]
    if not len(requests):
        return None
    requests = (trace := Trace.spread(dataset, requests)).requests
    lists = [replay(model.scorer, dataset, trace, K).items for model in models]
    gains = [ndcg(listed, requests.targets) for listed in lists]
    exposure, weights = Exposure.of(dataset, trace), user_weights(requests.user)
    surplus = [exposure.surplus(listed) for listed in lists]
    low, high = compare_gaps(surplus[0], surplus[1], requests.user)
    # Over the whole log. By training events, today's best seller would count as the long tail.
    fifths = popularity_groups(dataset.events.item_counts(len(dataset.items)))
    dgu = [np.ptp(group_unfairness(listed, requests.histories, fifths)) for listed in lists]
    return Duel(
        accuracy=compare(rival, gains[0], gains[1], requests.user),
        demand_gap=float(gap(weights @ surplus[0])),
        rival_demand_gap=float(gap(weights @ surplus[1])),
        gap_low=low,
        gap_high=high,
        dgu=dgu[0],
        rival_dgu=dgu[1],
    )


def decide(comparisons: list[Comparison], margin: float) -> Verdict:
    """Most logs are too small to prove a gain, so only a proven loss rejects."""
    failed = [c for c in comparisons if c.fails(margin)]
    reasons = [
        c.sentence(margin)
        for c in sorted(comparisons, key=lambda c: (c not in failed, c.difference))
    ]
    if (fewest := min(c.users or c.requests for c in comparisons)) < THIN_EVIDENCE:
        reasons.append(f"The evidence is thin: only {fewest} users.")
    return Verdict(approved=not failed, reasons=reasons)


def _doubt_about_the_log(
    audit: Audit,
    champion: Recommender,
    found: Duel | None,
    dataset: Dataset,
    margin: float,
) -> str | None:
    """On a scrambled log the champion fails too, so only its own audit can show the loss."""
    if dataset.events.time.max() < champion.bundle.facts.data.newest_training_time:
        return "The log ends before the champion's training did. Is the export old, or cut short?"
    if champion.bundle.facts.data.hashes["events"] == dataset.facts.hashes["events"]:
        return None
    earlier = Audit.model_validate(champion.bundle.audit)
    now, then = (
        min((c for c in result.comparisons if c.rival in BEST_SELLERS), key=lambda c: c.difference)
        for result in (audit, earlier)
    )
    best = max(audit.model.ndcg, found.accuracy.rival_ndcg if found else 0)
    lost_lead = then.low > 0 and best - now.rival_ndcg < MIN_KEPT_LEAD * then.difference
    if lost_lead and audit.ndcg_interval[1] < (1 - margin) * earlier.ndcg_interval[0]:
        return (
            f"Histories no longer tell what comes next: NDCG@10 is {audit.model.ndcg:.4f}, and "
            f"{now.rival_ndcg:.4f} for {now.rival}. On the champion's log it was "
            f"{earlier.model.ndcg:.4f} and {then.rival_ndcg:.4f}. Are its columns mixed up?"
        )
    return None


def _miscalibrations(audit: Audit, settings: GateSettings) -> list[str]:
    faults, factor = [], settings.calibration_margin
    for outcome in (each for each in audit.calibration if each.positives >= MIN_EACH_CLASS):
        ours, start = outcome.methods[OURS], f'The probabilities of "{outcome.outcome}" are'
        low, high = outcome.ratio_interval or (1, 1)
        if outcome.loss_over_constant[0] > 0:
            faults.append(
                f"{start} worse than a constant: log loss {ours.log_loss:.4f} against "
                f"{outcome.methods[CONSTANT].log_loss:.4f}."
            )
        if low > factor or high < 1 / factor:
            faults.append(
                f"{start} off by more than a factor of {factor:g}: observed over expected is "
                f"{ours.observed_over_expected:.2f}."
            )
    return faults


def _unfairness(audit: Audit, found: Duel | None, settings: GateSettings) -> list[str]:
    """Where much of the demand goes to items that no snapshot has met, every gap is wide."""
    faults, rule = [], audit.best_baseline.rival
    limit = max(settings.max_gap, audit.baselines[rule].demand_gap or 0)
    if audit.gap_interval and audit.gap_interval[0] > limit:
        faults.append(
            f"Too far from what users choose: the demand gap is {audit.model.demand_gap:.2f}, "
            f"above the limit of {settings.max_gap:g} and that of {rule}."
        )
    if found and found.gap_low > settings.fairness_margin:
        faults.append(
            f"Less fair than the champion, beyond the margin of {settings.fairness_margin:g}: "
            f"the demand gap is {found.demand_gap:.2f} against {found.rival_demand_gap:.2f}."
        )
    return faults
