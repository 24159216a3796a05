"""The audit: accuracy, fairness and calibration on the test window."""

import numpy as np

from fairsid.audit import metrics
from fairsid.audit.baselines import baseline_lists
from fairsid.audit.bootstrap import compare
from fairsid.audit.metrics import K, gini
from fairsid.audit.results import Audit, CalibrationQuality, ListQuality, TokenUse
from fairsid.calibration.examples import held_out_examples
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part, Requests
from fairsid.data.findings import DataFindings
from fairsid.model.replay import replay
from fairsid.model.scorer import Scorer
from fairsid.ragged import Array
from fairsid.serving.recommender import Recommender
from fairsid.tokenizer.tokenizer import CodedItems

DAY = 86_400_000


def audit(recommender: Recommender, dataset: Dataset, data: DataFindings) -> Audit:
    """recommender: on a snapshot of this dataset. Each request sees only what came before it."""
    scorer, counts = recommender.scorer, dataset.item_counts()
    everyone = dataset.events.requests(Part.TEST)
    requests, cold = everyone.with_history(), everyone[everyone.histories.lengths == 0]
    lists, _ = replay(scorer, dataset, requests, K)
    plain = Scorer(scorer.model, scorer.policy.at(0), scorer.activity)
    vectors = scorer.model.items.vectors.cpu()
    baselines = baseline_lists(dataset, vectors, requests, scorer.policy.exclude_seen)

    ours = metrics.ndcg(lists, requests.targets)
    age = (dataset.events.time.max() - dataset.facts.newest_training_time) / DAY
    groups = metrics.popularity_groups(counts)
    return Audit(
        requests=len(requests),
        users=len(np.unique(requests.user)),
        requests_without_history=len(cold),
        fallback_recall=_mean(metrics.recall(replay(scorer, dataset, cold, K)[0], cold.targets)),
        training_age_days=age if data.reading.has_times else None,
        model=list_quality(lists, requests, counts),
        undebiased=list_quality(replay(plain, dataset, requests, K)[0], requests, counts),
        baselines={name: list_quality(its, requests, counts) for name, its in baselines.items()},
        comparisons=[
            compare(name, ours, metrics.ndcg(its, requests.targets), requests.user)
            for name, its in baselines.items()
        ],
        history_shares=metrics.history_shares(requests.histories, groups).tolist(),
        levels=_token_use(scorer.model.items, lists[lists >= 0], requests.targets.pairs()[1]),
        calibration=_calibration(recommender, dataset),
        data=data,
    )


def list_quality(lists: Array, requests: Requests, counts: Array) -> ListQuality:
    """counts: [items] training events."""
    groups = metrics.popularity_groups(counts)
    unfairness = metrics.group_unfairness(lists, requests.histories, groups)
    exposure = np.bincount(lists[lists >= 0], minlength=len(counts))
    rows, targets = requests.targets.pairs()
    found = (lists[rows] == targets[:, None]).any(1)
    return ListQuality(
        recall=metrics.recall(lists, requests.targets).mean(),
        ndcg=metrics.ndcg(lists, requests.targets).mean(),
        tail_recall=_mean(found[groups[targets] > 0]),
        new_item_recall=_mean(found[counts[targets] == 0]),
        mgu=np.abs(unfairness).mean(),
        dgu=np.ptp(unfairness),
        item_gini=gini(exposure),
        coverage=(exposure > 0).mean(),
        exposure=metrics.group_shares(lists, groups).tolist(),
    )


def _token_use(items: CodedItems, recommended: Array, targets: Array) -> list[TokenUse]:
    levels = []
    for tokens, origins in zip(items.codes.T.cpu().numpy(), items.origins, strict=True):
        size = int((origins >= 0).sum())
        held, shown, wanted = (
            np.bincount(column, minlength=size)
            for column in (tokens, tokens[recommended], tokens[targets])
        )
        levels.append(
            TokenUse(
                tokens=size,
                coverage=(held > 0).mean(),
                catalogue_gini=gini(held),
                recommended_gini=gini(shown),
                target_gini=gini(wanted),
            )
        )
    return levels


def _calibration(recommender: Recommender, dataset: Dataset) -> CalibrationQuality:
    calibrator = recommender.bundle.calibrator
    scored, outcomes = held_out_examples(recommender.scorer, dataset, Part.TEST, K)
    predicted = calibrator.probabilities(scored)
    return CalibrationQuality(
        outcome=dataset.facts.outcome,
        rows=len(outcomes),
        positives=outcomes.sum(),
        log_loss=metrics.log_loss(predicted, outcomes),
        # The test window's own rate: no constant fitted beforehand could do better.
        constant_log_loss=metrics.log_loss(np.full(len(outcomes), outcomes.mean()), outcomes),
        ece=metrics.calibration_error(predicted, outcomes),
        observed_over_expected=outcomes.sum() / predicted.sum(),
        reliability=metrics.reliability(predicted, outcomes)[:, 1:].tolist(),
    )


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None
