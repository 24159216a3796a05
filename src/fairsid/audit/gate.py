"""The gate: promote a candidate unless it is clearly worse than the champion or a baseline."""

from pydantic import Field

from fairsid.audit.bootstrap import compare
from fairsid.audit.metrics import K, ndcg
from fairsid.audit.results import CONSTANT, OURS, Audit, Comparison, Verdict
from fairsid.calibration.fitting import MIN_EACH_CLASS
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part
from fairsid.model.replay import replay
from fairsid.serving.recommender import Recommender
from fairsid.settings import Settings

THIN_EVIDENCE = 500


class GateSettings(Settings):
    margin: float = Field(
        0.05,
        ge=0,
        le=1,
        description="Reject a model whose NDCG@10 is surely more than this share below a rival's.",
    )


def judge(
    candidate: Recommender, champion: Recommender | None, dataset: Dataset, settings: GateSettings
) -> Verdict:
    """Both models are on a snapshot of this dataset."""
    audit, comparison = Audit.model_validate(candidate.bundle.audit), None
    if champion is not None:
        if dataset.events.time.max() < champion.bundle.facts.data.newest_training_time:
            reason = (
                "The log ends before the champion's training did. Is the export old, or cut short?"
            )
            return Verdict(approved=False, reasons=[reason])
        comparison = against_champion(candidate, champion, dataset)
    verdict = decide(audit.comparisons + ([comparison] if comparison else []), settings)
    faults = [
        f'The probabilities of "{its.outcome}" are worse than a constant: log loss '
        f"{its.methods[OURS].log_loss:.4f} against {its.methods[CONSTANT].log_loss:.4f}."
        for its in audit.calibration
        if its.loss_over_constant[0] > 0 and its.positives >= MIN_EACH_CLASS
    ]
    if champion and not comparison:
        verdict.reasons.append(
            "Not compared with the champion: no request is newer than its training."
        )
    return Verdict(
        approved=verdict.approved and not faults,
        reasons=faults + verdict.reasons,
        champion=comparison,
    )


def against_champion(
    candidate: Recommender, champion: Recommender, dataset: Dataset
) -> Comparison | None:
    """None if the champion may have trained on every answer."""
    requests, trained_on = dataset.requests(Part.TEST), champion.bundle.facts.data
    if trained_on.hashes["training_events"] != dataset.facts.hashes["training_events"]:
        requests = requests[requests.time > trained_on.newest_training_time]
    if not len(requests):
        return None
    ours, theirs = (
        ndcg(replay(recommender.scorer, dataset, requests, K).items, requests.targets)
        for recommender in (candidate, champion)
    )
    return compare(f"the champion (version {champion.version})", ours, theirs, requests.user)


def decide(comparisons: list[Comparison], settings: GateSettings) -> Verdict:
    """Most logs are too small to prove a gain, so only a proven loss rejects."""
    failed = [c for c in comparisons if c.high < -settings.margin * c.rival_ndcg]
    reasons = [
        f"{_OPENINGS[c.outcome]} {c.rival}"
        + (f", beyond the margin of {settings.margin:.0%}" if c in failed else "")
        + f": NDCG@10 {c.rival_ndcg + c.difference:.4f} against {c.rival_ndcg:.4f}"
        + f" (difference {c.low:+.4f} to {c.high:+.4f})."
        for c in sorted(comparisons, key=lambda c: (c not in failed, c.difference))
    ]
    if (fewest := min(c.requests for c in comparisons)) < THIN_EVIDENCE:
        reasons.append(f"The evidence is thin: only {fewest} test requests.")
    return Verdict(approved=not failed, reasons=reasons)


_OPENINGS = {"better": "Better than", "worse": "Worse than", "inconclusive": "Inconclusive against"}
