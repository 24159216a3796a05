"""Find each group's offset by feedback: raise it while the group is shown less than wanted.

Offsets on probabilities are the prices of "the most expected hits, given each group's share". To
hold them under a strength is to pay at most that much for each slot that moves.
"""

from collections import Counter

import numpy as np

from fairsid.audit.exposure import Exposure
from fairsid.audit.metrics import K, gap, history_shares
from fairsid.data.counts.activity import BANDS, GROUPS
from fairsid.ragged import Array
from fairsid.ranking.policy import OTHER_VALUES, Balance, Groups, Policy
from fairsid.ranking.replay import Replay
from fairsid.recommend.where import column_name

STEPS = 8
KNEE = 0.2  # In probabilities of a typical list's last item.
MAX_VALUES, MIN_CHOICES = 200, 20  # For a column's value to have an offset of its own.


class Offsets:
    def __init__(self, validation: Replay, groups: Groups, floor: float, column: str | None):
        self.validation, self.groups, self.column = validation, groups, column
        self.measure = "demand gap" if groups == "demand" else "DGU"
        requests, scores = validation.requests, validation.lists(K).scores
        last = np.where(np.isfinite(scores), scores, np.inf).min(1)
        self.unit = float(np.exp(np.median(last)))
        self.demand = self._exposure("demand").chosen.mean(0)
        self.exposures = [self._exposure(groups)]
        if groups == "demand":
            self.fair, least = self.demand, max(floor, self.demand[-1])
            rest = self.demand[:-1] * (1 - least) / max(self.demand[:-1].sum(), 1e-9)
            self.wanted = [np.append(rest, least)]
        else:
            self.fair = history_shares(requests.histories, self.exposures[0].periods[-1][1])
            self.wanted = [self.fair]
        self.values: tuple[str, ...] = ()
        if column:
            self._add_column(column)
        self._found = [np.full(len(shares), 0.5) for shares in self.wanted]  # Of the strength.

    def at(self, strength: float) -> Policy:
        """The best offsets of at most this size. Each search starts where the last one ended."""
        found, sizes = np.concatenate(self._found), np.cumsum([len(its) for its in self._found])
        steps, last = np.full(len(found), 0.2), np.zeros(len(found))
        for _ in range(STEPS):
            lists = self.validation.lists(K, self._policy(strength)).items
            direction = -np.sign(np.concatenate(self._surpluses(lists)))
            steps, last = np.where(direction * last < 0, steps / 2, steps), direction
            found = (found + direction * steps).clip(0, 1)
            self._found = np.split(found, sizes[:-1])
        return self._policy(strength)

    def gap(self, lists: Array) -> float:
        surplus = self.exposures[0].shown(lists).mean(0) - self.fair
        return float(gap(surplus) if self.groups == "demand" else np.ptp(surplus))

    def misfit(self, lists: Array) -> float:
        """The gap to all that is wanted, the floor and the column included."""
        return float(sum(map(gap, self._surpluses(lists))))

    def _surpluses(self, lists: Array) -> list[Array]:
        pairs = zip(self.exposures, self.wanted, strict=True)
        return [exposure.shown(lists).mean(0) - wanted for exposure, wanted in pairs]

    def _policy(self, strength: float) -> Policy:
        offsets = [(strength * self.unit * (its - its.min())).tolist() for its in self._found]
        balance = Balance(
            groups=self.groups,
            offsets=offsets[0],
            knee=KNEE * self.unit,
            column=self.column,
            by_value=dict(zip(self.values, offsets[-1], strict=False)),
        )
        return self.validation.scorer.policy.model_copy(update={"balance": balance})

    def _exposure(self, groups: Groups) -> Exposure:
        periods = [(rows, then.state.groups(groups)) for rows, then, _ in self.validation.periods]
        return Exposure(self.validation.requests, periods, BANDS if groups == "demand" else GROUPS)

    def _add_column(self, column: str) -> None:
        requests, vocabulary = self.validation.requests, self.validation.scorer.state.vocabulary
        cells = vocabulary.values(column_name(vocabulary.items, column))
        counts = Counter(cells.take(requests.targets.pairs()[1]).to_pylist())
        counts.pop(OTHER_VALUES, None)
        common = (value for value, n in counts.most_common(MAX_VALUES) if n >= MIN_CHOICES)
        self.values = (*common, OTHER_VALUES)
        periods = [(np.arange(len(requests)), vocabulary.numbered(column, self.values))]
        self.exposures.append(Exposure(requests, periods, len(self.values)))
        self.wanted.append(self.exposures[-1].chosen.mean(0))
