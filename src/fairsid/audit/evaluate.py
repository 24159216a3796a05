"""The audit: accuracy, fairness and calibration on the test window."""

from functools import cached_property

import numpy as np

from fairsid.audit import metrics
from fairsid.audit.baselines import baseline_lists
from fairsid.audit.bootstrap import compare, compare_gaps, mean_interval
from fairsid.audit.exposure import Exposure
from fairsid.audit.metrics import K, gini, user_weights
from fairsid.audit.results import Audit, ListAudit, ListQuality, Repeats, TokenUse
from fairsid.audit.rows import audit_rows
from fairsid.audit.staleness import by_age, has_clock
from fairsid.calibration.examples import Evidence
from fairsid.calibration.overlap import position_overlap
from fairsid.data.counts.activity import popularity_groups
from fairsid.data.dataset import Dataset
from fairsid.data.events import DAY, Part
from fairsid.data.findings import DataFindings
from fairsid.ragged import Array
from fairsid.ranking.keyed import find
from fairsid.ranking.replay import Replay, Trace, replay
from fairsid.ranking.scorer import Scorer
from fairsid.ranking.state import Vocabulary
from fairsid.recommend.recommender import Recommender
from fairsid.tokenizer.tokenizer import CodedItems

SHORT_HISTORY = 4


def audit(
    recommender: Recommender, dataset: Dataset, data: DataFindings, evidence: Evidence
) -> Audit:
    """recommender: on a snapshot of this dataset. Each request sees only what came before it."""
    from fairsid.audit.probabilities import check_probabilities  # scikit-learn loads slowly.

    scorer, everyone = recommender.scorer, dataset.all_requests(Part.TEST)
    trace = Trace.spread(dataset, everyone.with_history())
    cold = everyone[everyone.histories.lengths == 0]
    scored = Replay(scorer, dataset, trace, K)
    fallback, window = replay(scorer, dataset, cold, K), HeldOut(dataset, trace)
    lists, plain = scored.lists(K).items, scored.lists(K, scorer.policy.at(0))
    calibrator = recommender.bundle.calibrator
    age = (dataset.events.time.max() - dataset.facts.newest_time_before_test) / DAY
    return Audit(
        **dict(audit_lists(lists, {}, scorer, window, data)),
        requests_without_history=len(cold),
        fallback_recall=_mean(metrics.recall(fallback.items, cold.targets)),
        training_age_days=age if data.reading.has_times else None,
        undebiased=window.quality(plain.items),
        calibration=check_probabilities(scorer, calibrator, dataset, evidence, scored),
        position_overlap=None if dataset.impressions is None else position_overlap(dataset),
        by_age=by_age(scorer, dataset, trace, lists),
        rows=audit_rows(recommender, dataset),
    )


def audit_lists(
    lists: Array, rivals: dict[str, Array], scorer: Scorer, window: "HeldOut", data: DataFindings
) -> ListAudit:
    """Any recommender's answers to the test requests, beside rivals' and the baselines'."""
    requests, trace, dataset = window.requests, window.trace, window.dataset
    rivals = rivals | baseline_lists(scorer, dataset, trace)
    ours, surplus = metrics.ndcg(lists, requests.targets), window.exposure.surplus(lists)
    return ListAudit(
        requests=len(requests),
        users=len(np.unique(requests.user)),
        model=window.quality(lists),
        ndcg_interval=mean_interval(ours, requests.user),
        baselines={name: window.quality(listed) for name, listed in rivals.items()},
        comparisons=[
            compare(name, ours, metrics.ndcg(listed, requests.targets), requests.user)
            for name, listed in rivals.items()
        ],
        history_shares=metrics.history_shares(requests.histories, window.fifths).tolist(),
        levels=token_use(scorer.model.items, lists[lists >= 0], requests.targets.pairs()[1]),
        data=data,
        demand_shares=(window.weights @ window.exposure.chosen).tolist(),
        gap_interval=compare_gaps(surplus, 0 * surplus, requests.user),
        refresh_hours=trace.ages(dataset).max() if has_clock(dataset) else None,
    )


class HeldOut:
    """Held-out requests, by which any lists for them are measured. Each user counts the same."""

    def __init__(self, dataset: Dataset, trace: Trace) -> None:
        self.dataset, self.trace, requests = dataset, trace, trace.requests
        self.requests, self.weights = requests, user_weights(requests.user)
        self.counts, self.exposure = dataset.item_counts(), Exposure.of(dataset, trace)
        self.fifths = popularity_groups(self.counts)
        self.rows, self.targets = requests.targets.pairs()
        self._stride = len(dataset.items)
        self.is_repeat = self._seen(self.rows, self.targets)
        prices = Vocabulary.of_dataset(dataset).log_prices
        self.prices = None if prices is None else np.nan_to_num(np.exp(prices))

    def quality(self, lists: Array) -> ListQuality:
        requests, weights, targets = self.requests, self.weights, self.targets
        unfairness = metrics.group_unfairness(lists, requests.histories, self.fifths)
        slots = np.bincount(lists[lists >= 0], minlength=len(self.counts))
        found = (lists[self.rows] == targets[:, None]).any(1)
        recalls, shown = (
            metrics.recall(lists, requests.targets),
            weights @ self.exposure.shown(lists),
        )
        of_targets, short = weights[self.rows], requests.histories.lengths <= SHORT_HISTORY

        def recall(among: Array) -> float | None:
            return _mean(found[among], of_targets[among])

        return ListQuality(
            recall=weights @ recalls,
            ndcg=weights @ metrics.ndcg(lists, requests.targets),
            tail_recall=recall(self.fifths[targets] > 0),
            new_item_recall=recall(self.counts[targets] == 0),
            short_history_recall=_mean(recalls[short], weights[short]),
            mgu=np.abs(unfairness).mean(),
            dgu=np.ptp(unfairness),
            item_gini=gini(slots),
            coverage=(slots > 0).mean(),
            exposure=metrics.group_shares(lists, self.fifths).tolist(),
            demand_gap=float(metrics.gap(shown - weights @ self.exposure.chosen)),
            bands=shown.tolist(),
            hits=of_targets @ found,
            worth=None if self.prices is None else of_targets @ (found * self.prices[targets]),
            repeats=Repeats(
                slots=weights @ self._seen(np.arange(len(lists))[:, None], lists).mean(1),
                targets=of_targets @ self.is_repeat / of_targets.sum(),
                recall=recall(self.is_repeat),
                new_to_user_recall=recall(~self.is_repeat),
            ),
        )

    def _seen(self, rows: Array, items: Array) -> Array:
        """By first events, since one user's requests repeat most of a history many times."""
        keys, firsts = self._first_events
        places = find(keys, (self.requests.user[rows] * self._stride + items).ravel())
        places = places.reshape(items.shape)
        return (items >= 0) & (places >= 0) & (firsts[places] < self.requests.histories.ends[rows])

    @cached_property
    def _first_events(self) -> tuple[Array, Array]:
        events = self.dataset.events
        return np.unique(events.user * self._stride + events.item, return_index=True)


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


def _mean(values: Array, weights: Array | None = None) -> float | None:
    return float(np.average(values, weights=weights)) if len(values) else None
