"""What an audit and a gate find, as it is stored."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from fairsid.audit.row_results import RowQuality
from fairsid.data.findings import DataFindings
from fairsid.store.manifest import AUDIT

OURS, CONSTANT = "Isotonic Layer", "a constant"
BEST_SELLERS = POPULAR, TRENDING = "best sellers", "recent best sellers"
VERSION = "fairsid version"  # A rival of another recommender's lists.


class Repeats(BaseModel):
    """Items that the user had chosen before, apart from those that are new to them."""

    slots: float  # The repeats' share of the lists,
    targets: float  # and of what was chosen.
    recall: float | None
    new_to_user_recall: float | None


class ListQuality(BaseModel):
    """Means over users. What may be None was not measured for every stored version."""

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
    demand_gap: float | None = None
    bands: list[float] = []  # The same by band of demand.
    hits: float | None = None  # Items of a list that were chosen.
    worth: float | None = None  # The sum of their prices.
    repeats: Repeats | None = None


class Comparison(BaseModel):
    """The model's NDCG minus a rival's, with a 95% interval from a paired bootstrap by user."""

    rival: str
    requests: int
    users: int | None = None
    rival_ndcg: float
    difference: float
    low: float
    high: float

    @property
    def outcome(self) -> Literal["better", "worse", "inconclusive"]:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "inconclusive"

    def sentence(self, margin: float | None = None) -> str:
        """margin: the share of the rival's NDCG that a gate lets the model lose."""
        openings = {"better": "Better than", "worse": "Worse than"}
        opening, remark = openings.get(self.outcome, "Inconclusive against"), ""
        if margin is not None and self.fails(margin):
            remark = f", beyond the {margin:.0%} allowed"
        elif margin is not None and self.outcome == "worse":
            opening, remark = "Behind", f", but not surely by more than the {margin:.0%} allowed"
        return (
            f"{opening} {self.rival}{remark}: "
            f"NDCG@10 {self.rival_ndcg + self.difference:.4f} against {self.rival_ndcg:.4f} "
            f"(difference {self.low:+.4f} to {self.high:+.4f})."
        )

    def fails(self, margin: float) -> bool:
        return self.high < -margin * self.rival_ndcg


class AtAge(BaseModel):
    """Accuracy on a snapshot of this age, with a 95% interval."""

    from_hours: float
    to_hours: float
    requests: int
    ndcg: float
    low: float
    high: float


class Duel(BaseModel):
    """Two models on the same requests."""

    accuracy: Comparison
    demand_gap: float
    rival_demand_gap: float
    gap_low: float  # A 95% interval for the difference.
    gap_high: float
    dgu: float  # By today's popularity.
    rival_dgu: float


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
    embedded: dict[str, int] = {}  # How many values each embedded feature knows.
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
    demand_shares: list[float] = []  # Of what users chose, by band.
    gap_interval: tuple[float, float] | None = None
    refresh_hours: float | None = None  # The snapshot's greatest age in these figures.

    @property
    def best_baseline(self) -> Comparison:
        rules = (its for its in self.comparisons if not its.rival.startswith(VERSION))
        return max(rules, key=lambda its: its.rival_ndcg)


class Audit(ListAudit):
    requests_without_history: int
    fallback_recall: float | None
    training_age_days: float | None  # From the newest training event to the end of the log.
    undebiased: ListQuality
    calibration: list[CalibrationQuality]
    position_overlap: float | None  # None with no impressions.
    by_age: list[AtAge] = []
    rows: list[RowQuality] = []

    def metrics(self) -> dict[str, float]:
        """The headline figures, for DVC and MLflow."""
        figures = self.model.model_dump(exclude={"exposure", "bands", "repeats"}, exclude_none=True)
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
