"""The audit: accuracy, fairness and calibration on the test window."""

import numpy as np

from fairsid.audit import metrics
from fairsid.audit.baselines import baseline_lists
from fairsid.audit.bootstrap import compare, interval
from fairsid.audit.metrics import K, gini
from fairsid.audit.results import Audit, ListAudit, ListQuality, TokenUse
from fairsid.calibration.examples import Evidence
from fairsid.calibration.overlap import position_overlap
from fairsid.data.counts.activity import popularity_groups
from fairsid.data.dataset import Dataset
from fairsid.data.events import DAY, Part, Requests
from fairsid.data.findings import DataFindings
from fairsid.ragged import Array
from fairsid.ranking.replay import Replay, replay
from fairsid.ranking.scorer import Scorer
from fairsid.recommend.recommender import Recommender
from fairsid.tokenizer.tokenizer import CodedItems

SHORT_HISTORY = 4


def audit(
    recommender: Recommender, dataset: Dataset, data: DataFindings, evidence: Evidence
) -> Audit:
    """recommender: on a snapshot of this dataset. Each request sees only what came before it."""
    from fairsid.audit.probabilities import check_probabilities  # scikit-learn loads slowly.

    scorer, everyone = recommender.scorer, dataset.all_requests(Part.TEST)
    requests, cold = everyone.with_history(), everyone[everyone.histories.lengths == 0]
    scored, fallback = Replay(scorer, dataset, requests, K), replay(scorer, dataset, cold, K)
    plain = scored.lists(K, scorer.policy.at(0))
    age = (dataset.events.time.max() - dataset.facts.newest_time_before_test) / DAY
    return Audit(
        **dict(audit_lists(scored.lists(K).items, {}, scorer, dataset, data)),
        requests_without_history=len(cold),
        fallback_recall=_mean(metrics.recall(fallback.items, cold.targets)),
        training_age_days=age if data.reading.has_times else None,
        undebiased=list_quality(plain.items, requests, dataset.item_counts()),
        calibration=check_probabilities(scorer, recommender.bundle.calibrator, dataset, evidence),
        position_overlap=None if dataset.impressions is None else position_overlap(dataset),
    )


def audit_lists(
    lists: Array, rivals: dict[str, Array], scorer: Scorer, dataset: Dataset, data: DataFindings
) -> ListAudit:
    """Any recommender's answers to the test requests, beside rivals' and the baselines'."""
    requests, counts, items = dataset.requests(Part.TEST), dataset.item_counts(), scorer.model.items
    rivals = rivals | baseline_lists(
        dataset, items.vectors.cpu(), requests, scorer.policy.exclude_seen
    )
    ours = metrics.ndcg(lists, requests.targets)
    return ListAudit(
        requests=len(requests),
        users=len(np.unique(requests.user)),
        model=list_quality(lists, requests, counts),
        ndcg_interval=interval(ours, requests.user),
        baselines={name: list_quality(listed, requests, counts) for name, listed in rivals.items()},
        comparisons=[
            compare(name, ours, metrics.ndcg(listed, requests.targets), requests.user)
            for name, listed in rivals.items()
        ],
        history_shares=metrics.history_shares(
            requests.histories, popularity_groups(counts)
        ).tolist(),
        levels=token_use(items, lists[lists >= 0], requests.targets.pairs()[1]),
        data=data,
    )


def list_quality(lists: Array, requests: Requests, counts: Array) -> ListQuality:
    """counts: [items] training events."""
    groups = popularity_groups(counts)
    unfairness = metrics.group_unfairness(lists, requests.histories, groups)
    exposure = np.bincount(lists[lists >= 0], minlength=len(counts))
    rows, targets = requests.targets.pairs()
    found, recalls = (
        (lists[rows] == targets[:, None]).any(1),
        metrics.recall(lists, requests.targets),
    )
    return ListQuality(
        recall=recalls.mean(),
        ndcg=metrics.ndcg(lists, requests.targets).mean(),
        tail_recall=_mean(found[groups[targets] > 0]),
        new_item_recall=_mean(found[counts[targets] == 0]),
        short_history_recall=_mean(recalls[requests.histories.lengths <= SHORT_HISTORY]),
        mgu=np.abs(unfairness).mean(),
        dgu=np.ptp(unfairness),
        item_gini=gini(exposure),
        coverage=(exposure > 0).mean(),
        exposure=metrics.group_shares(lists, groups).tolist(),
    )


def token_use(items: CodedItems, recommended: Array, targets: Array) -> list[TokenUse]:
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
                recommended=shown.tolist(),
                targets=wanted.tolist(),
            )
        )
    return levels


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None
