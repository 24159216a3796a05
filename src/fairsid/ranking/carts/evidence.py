"""A cart's candidates and their named features. Fitting and serving both get theirs here."""

from functools import cached_property

import numpy as np

from fairsid.data.counts.activity import HALF_LIVES, Activity, Neighbours
from fairsid.data.histories import Histories
from fairsid.ragged import Array, Ragged
from fairsid.ranking.carts.baskets import PRIOR
from fairsid.ranking.carts.lookalikes import WAYS, Lookalikes
from fairsid.ranking.carts.record import BasketCounts
from fairsid.ranking.features.pairs import Columns
from fairsid.ranking.keyed import Groups, distinct, keys_of, look_up, pairs_of
from fairsid.ranking.profiles import MAX_HISTORY
from fairsid.ranking.sources.admission import Admission

CART_SIZE, MAX_CART_SIZE = "cart.size", 5  # A feature, and the most that fitting sees of it.
CART_REACH = 20  # The cart's last items that count.
# Candidates from each source, for each place of the list's depth.
TOGETHER, LIKE, OWN = 2.4, 0.4, 1.2
MAX_COMPARED = 30_000  # In a larger catalogue, like items are not sought.


class CartState:
    """All that a cart's features read of a snapshot."""

    def __init__(
        self,
        counts: BasketCounts,
        activity: Activity,
        histories: Histories,
        vectors: Array,
        centre: Array,
    ) -> None:
        added = 0, len(activity.counts) - len(counts.totals)  # Items, since they were counted.
        pairs, self.activity, self.vectors, self.centre = counts.pairs, activity, vectors, centre
        baskets = Neighbours(pairs.items, pairs.weights, np.pad(pairs.lengths, added))
        self.tables = {"basket": baskets, **activity.neighbours}
        self.lookalikes = Lookalikes(histories, len(vectors)) if histories.lengths.any() else None
        # These two tables hold counts. The others hold cosines.
        totals = {"basket": np.pad(counts.totals, added), "near": activity.counts}
        self.totals = {name: (total + PRIOR).astype("f") for name, total in totals.items()}

    @cached_property
    def demand(self) -> Columns:
        columns = {name: self.activity.columns[name] for name in HALF_LIVES}
        columns["baskets"] = self.totals["basket"]
        shares = {
            f"demand.{name}": np.log(column / (column.sum() + 1e-9) + 1e-5).astype("f")
            for name, column in columns.items()
        }
        return shares | {"new.unsold": (self.activity.counts == 0).astype("f")}

    @cached_property
    def best_sellers(self) -> Array:
        return np.argsort(-self.demand["demand.steady"], kind="stable")

    @cached_property
    def all_units(self) -> Array | None:
        return self._units(self.vectors) if len(self.vectors) <= MAX_COMPARED else None

    def units(self, items: Array) -> Array:
        return self._units(self.vectors[items]) if self.all_units is None else self.all_units[items]

    def _units(self, vectors: Array) -> Array:
        centred = (vectors - self.centre) * vectors.any(1, keepdims=True)
        return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-9)


class CartEvidence:
    """For a batch of carts, none of them empty, with their users' histories."""

    def __init__(self, state: CartState, carts: Ragged, histories: Ragged) -> None:
        self.state, self.carts = state, carts.last(CART_REACH)
        self.histories = histories.last(MAX_HISTORY)
        self._units = [state.units(self.carts.row(row)) for row in range(len(carts))]

    def candidates(self, admission: Admission, depth: int) -> Array:
        """Sorted keys that rest on the cart alone: at least `depth`, if so many are admitted."""
        (keys, sums), state = self.together, self.state
        strengths = sums["basket.of_cart.mean"] + sums["near.of_cart.mean"] + sums["shared.mean"]
        strengths = np.log(strengths + 1e-6) + state.demand["demand.steady"][pairs_of(keys)[1]] / 4
        parts = [
            admission.best(keys, strengths, round(TOGETHER * depth)),
            admission.first_of(state, "best_sellers", depth),
        ]
        if state.all_units is not None:
            count = min(round(LIKE * depth), len(state.all_units))
            likeness = np.stack([units.sum(0) for units in self._units]) @ state.all_units.T
            likeness = likeness.round(3)  # Equals stay equal, in a batch as alone.
            rows, items = (likeness >= np.partition(likeness, -count)[:, -count, None]).nonzero()
            parts.append(admission.best(keys_of(rows, items), likeness[rows, items], count))
        return distinct(*parts)

    def own_candidates(self, admission: Admission, depth: int) -> Array:
        keys, columns = self.own
        return admission.best(keys, columns["own.lately"], round(OWN * depth))

    def features(self, keys: Array) -> Columns:
        """[pairs] for sorted keys. The first word of a name says which reason it speaks for."""
        (rows, items), (known, sums), (own, of_own) = pairs_of(keys), self.together, self.own
        table = look_up(known, np.array([*sums.values()], "f"), keys, 0.0)
        columns = {CART_SIZE: np.log(self.carts.lengths.clip(max=MAX_CART_SIZE))[rows]}
        for name, logs, roots in zip(sums, np.log1p(100 * table), np.sqrt(table), strict=True):
            columns |= {f"together.{name}.log": logs, f"together.{name}.root": roots}
        columns |= {name: column[items] for name, column in self.state.demand.items()}
        by_cart = np.split(items, rows.searchsorted(np.arange(1, len(self.carts))))
        columns |= self._of_lookalikes(by_cart)
        cosines = (
            units @ self.state.units(its).T for units, its in zip(self._units, by_cart, strict=True)
        )
        mean, most = np.concatenate([[its.mean(0), its.max(0)] for its in cosines], 1)
        columns |= {"text.mean": mean, "text.max": most, "text.close": most.clip(min=0) ** 3}
        # Where nothing has been counted, the vectors are all that there is to go by.
        columns["text.unsold"] = most * columns["new.unsold"]
        columns["text.uncounted"] = columns["text.close"] * (table.sum(0) == 0)
        table = look_up(own, np.array([*of_own.values()], "f"), keys, 0.0)
        return columns | dict(zip(of_own, table, strict=True))

    def _of_lookalikes(self, by_cart: list[Array]) -> Columns:
        if not (lookalikes := self.state.lookalikes):
            return {}
        parts = [lookalikes.chances(self.carts.row(row), its) for row, its in enumerate(by_cart)]
        logs = np.log(np.concatenate(parts, 1) + 3e-3)
        return {f"together.users.{way}": its for way, its in zip(WAYS, logs, strict=True)}

    @cached_property
    def together(self) -> tuple[Array, Columns]:
        """How strongly each item goes with the cart's: on average, and at most."""
        (rows, seeds), state = self.carts.pairs(), self.state
        found = {name: table.of(seeds) for name, table in state.tables.items()}
        keys = [keys_of(rows.repeat(lengths), others) for lengths, others, _ in found.values()]
        groups, start = Groups.of(np.concatenate(keys)), 0
        columns: Columns = {}
        every, sizes = groups.labels, self.carts.lengths[pairs_of(groups.keys)[0]]
        for name, (lengths, others, weights) in found.items():
            labels, ways = every[start : (start := start + len(others))], {name: weights}
            if name in state.totals:
                totals = state.totals[name]
                ways = {
                    f"{name}.of_cart": weights / totals[seeds].repeat(lengths),
                    f"{name}.of_item": weights / totals[others],
                }
            if name == "basket":
                # A rare item of the cart says more, and so do several that agree.
                rarity = state.totals[name][seeds] ** -0.5
                shares, chances = rarity / np.bincount(rows, rarity)[rows], ways["basket.of_cart"]
                columns["basket.rare"] = np.bincount(
                    labels, shares.repeat(lengths) * chances, len(sizes)
                )
                logs = np.bincount(labels, np.log1p(100 * chances), len(sizes))
                columns["basket.agreed"] = np.expm1(logs / sizes) / 100
            for way, terms in ways.items():
                columns[f"{way}.mean"] = np.bincount(labels, terms, len(sizes)) / sizes
                np.maximum.at(most := np.zeros(len(sizes), "f"), labels, terms)
                columns[f"{way}.max"] = most
        return groups.keys, columns

    @cached_property
    def own(self) -> tuple[Array, Columns]:
        (rows, items), places = self.histories.pairs(), self.histories.places()[1]
        groups, lengths = Groups.of(keys_of(rows, items)), self.histories.lengths
        labels, size = groups.labels, len(groups.keys)
        counts = np.bincount(labels, minlength=size)
        lately = np.bincount(labels, np.exp2(3 * (places / lengths[rows] - 1)), size)
        return groups.keys, {
            "own.seen": np.ones(size),
            "own.count": np.log(counts),
            "own.lately": np.log1p(4 * lately),
            "own.history": np.log(lengths[pairs_of(groups.keys)[0]] / 20),
        }
