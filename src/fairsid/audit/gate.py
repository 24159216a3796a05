"""The gate: promote a candidate unless it is clearly worse than the champion or a baseline."""

import numpy as np
from pydantic import Field

from fairsid.audit.bootstrap import compare, resampled_ratios
from fairsid.audit.metrics import K, group_counts, ndcg
from fairsid.audit.results import BEST_SELLERS, CONSTANT, OURS, Audit, Comparison, Duel, Verdict
from fairsid.calibration.fitting import MIN_EACH_CLASS
from fairsid.data.counts.activity import popularity_groups
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part, Requests
from fairsid.ragged import Array, Ragged
from fairsid.ranking.replay import replay
from fairsid.recommend.recommender import Recommender
from fairsid.settings import Settings

THIN_EVIDENCE = 500
# A log has lost its order if both models keep less than this share of the lead over best sellers.
MIN_KEPT_LEAD = 0.25


class GateSettings(Settings):
    margin: float = Field(
        0.05,
        ge=0,
        le=1,
        description="Reject a model whose NDCG@10 is surely more than this share below a rival's.",
    )
    fairness_margin: float = Field(
        0.2, ge=0, description="Reject one whose DGU is surely this much above the champion's."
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
    if champion and (doubt := _doubt_about_the_log(audit, champion, found, dataset, settings)):
        return Verdict(approved=False, reasons=[doubt], rival=rival, doubts_the_log=True)
    verdict = decide(audit.comparisons + ([found.accuracy] if found else []), settings)
    faults = _miscalibrations(audit, settings)
    if found and found.dgu_low > settings.fairness_margin:
        faults.append(
            f"Less fair than the champion, beyond the margin of {settings.fairness_margin}: "
            f"by today's popularity, DGU is {found.dgu:.3f} against {found.rival_dgu:.3f}."
        )
    if champion and not found:
        verdict.reasons.append(
            "Not compared with the champion: no request is newer than its training."
        )
    return Verdict(
        approved=verdict.approved and not faults,
        reasons=faults + verdict.reasons,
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
    lists = [replay(model.scorer, dataset, requests, K).items for model in models]
    gains = [ndcg(listed, requests.targets) for listed in lists]
    # Over the whole log. By training events, today's best seller would count as the long tail.
    popularity = dataset.events.item_counts(len(dataset.items))
    dgu, redrawn = _unfairness(lists, requests, popularity_groups(popularity))
    low, high = np.quantile(redrawn[:, 0] - redrawn[:, 1], [0.025, 0.975])
    return Duel(
        accuracy=compare(rival, gains[0], gains[1], requests.user),
        dgu=dgu[0],
        rival_dgu=dgu[1],
        dgu_low=low,
        dgu_high=high,
    )


def decide(comparisons: list[Comparison], settings: GateSettings) -> Verdict:
    """Most logs are too small to prove a gain, so only a proven loss rejects."""
    failed = [c for c in comparisons if c.high < -settings.margin * c.rival_ndcg]
    reasons = [
        c.sentence(f", beyond the margin of {settings.margin:.0%}" if c in failed else "")
        for c in sorted(comparisons, key=lambda c: (c not in failed, c.difference))
    ]
    if (fewest := min(c.requests for c in comparisons)) < THIN_EVIDENCE:
        reasons.append(f"The evidence is thin: only {fewest} test requests.")
    return Verdict(approved=not failed, reasons=reasons)


def _doubt_about_the_log(
    audit: Audit,
    champion: Recommender,
    found: Duel | None,
    dataset: Dataset,
    settings: GateSettings,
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
    if lost_lead and audit.ndcg_interval[1] < (1 - settings.margin) * earlier.ndcg_interval[0]:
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


def _unfairness(lists: list[Array], requests: Requests, groups: Array) -> tuple[Array, Array]:
    """DGU [models], and [resamples, models] over redrawn users."""
    flat = [Ragged.from_lengths(rows[rows >= 0], (rows >= 0).sum(1)) for rows in lists]
    by_request = np.stack([group_counts(array, groups) for array in (*flat, requests.histories)], 1)
    counts = np.add.reduceat(by_request, np.flatnonzero(np.diff(requests.user, prepend=-1)))
    totals = counts.sum(2, keepdims=True).repeat(counts.shape[2], 2)
    by_user = (array.reshape(len(counts), -1).astype(float) for array in (counts, totals))
    redrawn = resampled_ratios(*by_user).reshape(-1, *counts.shape[1:])

    def dgu(shares: Array) -> Array:  # The histories' shares come last.
        return np.ptp(shares[..., :-1, :] - shares[..., -1:, :], axis=-1)

    return dgu(counts.sum(0) / totals.sum(0).clip(min=1)), dgu(redrawn)
