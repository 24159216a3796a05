"""What an audit and a gate find, as it is stored."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from fairsid.data.findings import DataFindings
from fairsid.store.bundle import AUDIT

OURS, CONSTANT = "Isotonic Layer", "a constant"
BEST_SELLERS = POPULAR, TRENDING = "best sellers", "recent best sellers"


class ListQuality(BaseModel):
    recall: float
    ndcg: float
    tail_recall: float | None
    new_item_recall: float | None
    short_history_recall: float | None
    mgu: float
    dgu: float
    item_gini: float
    coverage: float
    exposure: list[float]  # Share of the slots by popularity group, the most popular first.


class Comparison(BaseModel):
    """The model's NDCG minus a rival's, with a 95% interval from a paired bootstrap by user."""

    rival: str
    requests: int
    rival_ndcg: float
    difference: float
    low: float
    high: float

    @property
    def outcome(self) -> Literal["better", "worse", "inconclusive"]:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "inconclusive"

    def sentence(self, remark: str = "") -> str:
        opening = {"better": "Better than", "worse": "Worse than"}
        return (
            f"{opening.get(self.outcome, 'Inconclusive against')} {self.rival}{remark}: "
            f"NDCG@10 {self.rival_ndcg + self.difference:.4f} against {self.rival_ndcg:.4f} "
            f"(difference {self.low:+.4f} to {self.high:+.4f})."
        )


class Duel(BaseModel):
    """Two models on the same requests."""

    accuracy: Comparison
    dgu: float
    rival_dgu: float
    dgu_low: float  # A 95% interval for the difference.
    dgu_high: float


class TokenUse(BaseModel):
    """One level of the Semantic IDs."""

    tokens: int
    coverage: float
    catalogue_gini: float
    recommended_gini: float
    target_gini: float
    recommended: list[int]  # By token: how often it is in the lists,
    targets: list[int]  # and in the true next items.


class ProbabilityQuality(BaseModel):
    log_loss: float
    brier: float
    ece: float
    worst_context_ece: float | None
    observed_over_expected: float
    reliability: list[tuple[float, float]]  # Mean prediction and mean outcome.


class ContextFit(BaseModel):
    feature: str
    value: str
    rows: int
    observed_over_expected: float
    margin: float  # 95%, for all contexts at once.

    @property
    def agrees(self) -> bool:
        return abs(self.observed_over_expected - 1) <= self.margin


class Curve(BaseModel):
    label: str
    points: list[tuple[float, float]]  # Logit and probability.


class CalibrationQuality(BaseModel):
    outcome: str
    rows: int
    positives: int
    methods: dict[str, ProbabilityQuality]
    loss_over_constant: tuple[float, float]  # A 95% interval. Below 0 is better.
    ratio_interval: tuple[float, float] | None = None  # The same for observed over expected.
    contexts: list[ContextFit]
    curves: list[Curve]


class ListAudit(BaseModel):
    """What can be said of any recommender's lists."""

    requests: int
    users: int
    model: ListQuality
    ndcg_interval: tuple[float, float]
    baselines: dict[str, ListQuality]
    comparisons: list[Comparison]
    history_shares: list[float]
    levels: list[TokenUse]
    data: DataFindings


class Audit(ListAudit):
    requests_without_history: int
    fallback_recall: float | None
    training_age_days: float | None  # From the newest training event to the end of the log.
    undebiased: ListQuality
    calibration: list[CalibrationQuality]
    position_overlap: float | None  # None with no impressions.

    def metrics(self) -> dict[str, float]:
        """The headline figures, for DVC and MLflow."""
        figures = self.model.model_dump(exclude={"exposure"}, exclude_none=True)
        names = {"recall": "recall_at_10", "ndcg": "ndcg_at_10"}
        return {names.get(name, name): value for name, value in figures.items()} | {
            "token_gini": sum(level.recommended_gini for level in self.levels) / len(self.levels),
            **self.calibration[0]
            .methods[OURS]
            .model_dump(include={"log_loss", "ece", "observed_over_expected"}),
        }

    @classmethod
    def load(cls, bundle: Path) -> Self:
        return cls.model_validate_json((bundle / AUDIT).read_bytes())


class Verdict(BaseModel):
    approved: bool
    reasons: list[str]
    rival: int | None = None  # The champion at the time.
    champion: Comparison | None = None
    doubts_the_log: bool = False  # Then the snapshot is not refreshed from it either.
