"""All that sources and features read, but for the request: a generator and a snapshot's counts."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from fairsid.data.counts.activity import Activity, popularity_groups
from fairsid.data.dataset import Dataset, DatasetFacts
from fairsid.data.names import fold
from fairsid.id_index import rows_in
from fairsid.model.generator import Generator
from fairsid.ragged import Array
from fairsid.ranking.appeal import Appeal
from fairsid.ranking.neighbours import Tables, tables_of
from fairsid.ranking.policy import OTHER_VALUES, Groups
from fairsid.ranking.vector_index import VectorIndex
from fairsid.ranking.words import title_words, word_weights
from fairsid.threads import shared_property


@dataclass(frozen=True)
class Vocabulary:
    """What a snapshot's numbers stand for. Features go by these names, which last longer."""

    categories: dict[str, Array]  # By column, [items] the value's number, or -1.
    log_prices: Array | None
    words: Array | None  # Of the titles.
    event_types: list[str]
    user_attributes: list[str]
    has_times: bool
    items: pa.Table
    _numbers: dict[tuple[str, tuple[str, ...]], Array] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, items: pa.Table, facts: DatasetFacts, event_types: list[str], attributes: list[str]
    ) -> "Vocabulary":
        """facts: those of the model's training, which name the columns."""
        columns = {name.casefold(): items[name] for name in items.column_names}
        given = {name: columns.get(name.casefold()) for name in facts.categories}
        categories = {
            name: _numbered(column) for name, column in given.items() if column is not None
        }
        prices, logs = columns.get((facts.price or "").casefold()), None
        if prices is not None and prices.type == pa.float64():
            amounts = prices.to_numpy().astype("f")
            logs = np.log(np.where(amounts > 0, amounts, np.nan))
        words = title_words(items["title"]) if items["title"].null_count < len(items) else None
        return cls(categories, logs, words, event_types, attributes, facts.has_times, items)

    @classmethod
    def of_dataset(cls, dataset: Dataset) -> "Vocabulary":
        facts = dataset.facts
        return cls.of(dataset.items, facts, facts.event_types, dataset.segments.names)

    def values(self, column: str) -> pa.ChunkedArray:
        """[items] as text in lower case. An empty cell, or a lost column, is `OTHER_VALUES`."""
        names = [name for name in self.items.column_names if fold(name) == fold(column)]
        cells = self.items[names[0]] if names else pa.chunked_array([pa.nulls(len(self.items))])
        return pc.utf8_lower(pc.cast(cells, pa.string())).fill_null(OTHER_VALUES)

    def numbered(self, column: str, values: tuple[str, ...]) -> Array:
        """[items] the place of each one's value among these, which end in `OTHER_VALUES`."""
        if (column, values) not in self._numbers:
            places = rows_in(self.values(column), pa.array(values))
            self._numbers[column, values] = places % len(values)
        return self._numbers[column, values]


def _numbered(column: pa.ChunkedArray) -> Array:
    values = pc.utf8_lower(column) if column.type == pa.string() else column
    return rows_in(values, pc.unique(values).drop_null())


@dataclass(frozen=True, eq=False)
class State:
    generator: Generator
    activity: Activity
    vocabulary: Vocabulary
    appeal: Appeal | None = None
    prior_weights: tuple[float, float, float] = (0, 0, 0)  # As a migrated ranker has them.
    # What groups of features have worked out for every item.
    tables: dict[str, tuple[list[str], Array]] = field(default_factory=dict, init=False)

    @shared_property
    def demand(self) -> Array:
        """[items] recent events, smoothed by those that trained the generator."""
        counts = self.generator.counts
        return (self.activity.recent_counts + (counts + 1) / (counts.max() + 2)).astype("f")

    @shared_property
    def damped_demand(self) -> Array:
        return self.demand**0.3

    @shared_property
    def best_sellers(self) -> Array:
        """Every item, by its highest share of demand in the short or the long run."""
        columns = (self.activity.columns[name] for name in ("burst", "recent", "steady", "targets"))
        shares = np.max([column / (column.sum() + 1e-9) for column in columns], 0)
        return np.lexsort((-self.activity.counts, -shares))

    def groups(self, kind: Groups) -> Array:
        """[items] bands of recent demand, or the papers' fifths of the catalogue."""
        return self.activity.bands if kind == "demand" else self._fifths

    @shared_property
    def _fifths(self) -> Array:
        return popularity_groups(self.activity.counts)

    @shared_property
    def most_chosen(self) -> Array:
        return np.argsort(-self.activity.counts, kind="stable")

    @shared_property
    def word_weights(self) -> Array:
        assert self.vocabulary.words is not None
        return word_weights(self.vocabulary.words, self.activity.counts > 0)

    @shared_property
    def trained_items(self) -> VectorIndex:
        return VectorIndex(self.generator.counts > 0, self.generator.rounded_units)

    @shared_property
    def items_with_events(self) -> VectorIndex:
        return VectorIndex(self.activity.counts > 0, self.generator.rounded_vectors)

    @shared_property
    def items_without_events(self) -> VectorIndex:
        tables = self.generator.rounded_vectors, self.generator.rounded_units
        return VectorIndex(self.activity.counts == 0, *tables)

    @shared_property
    def neighbours(self) -> Tables:
        return tables_of(self.activity)

    @property
    def vectors(self) -> torch.Tensor:
        return self.generator.model.items.vectors
