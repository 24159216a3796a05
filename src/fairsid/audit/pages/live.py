"""The report's parts that come from today's snapshot, since a bundle holds no user."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairsid.audit.metrics import K
from fairsid.ragged import Array
from fairsid.ranking.lists import rank
from fairsid.recommend.messages import ListRequest
from fairsid.recommend.recommender import Recommender
from fairsid.recommend.users import now_of
from fairsid.recommend.where import column_name

USERS, EXAMPLES, SHOWN_VALUES = 3000, 3, 20


@dataclass(frozen=True)
class Example:
    """Titles, or ids where there is no title."""

    history: list[str]
    before: list[str]
    after: list[str]


@dataclass(frozen=True)
class Live:
    users: int
    examples: list[Example]
    # By column, then by value: shares of the catalogue, histories, and lists before and after.
    exposure: dict[str, dict[str, list[float]]]


def look_at_snapshot(recommender: Recommender, columns: list[str]) -> Live:
    snapshot, scorer = recommender.snapshot, recommender.scorer
    queries = snapshot.queries(now_of(ListRequest()))[:USERS]  # They are in a shuffled order.
    items, histories = snapshot.items, queries.histories
    before, after = (
        rank(variant, queries, K).items for variant in (scorer.under(scorer.policy.at(0)), scorer)
    )
    names = pc.coalesce(items["title"], items["item_id"])

    def titles(rows: Array) -> list[str]:
        return names.take(rows[rows >= 0]).to_pylist()

    # The first users whose list the correction brings an item into.
    chosen = np.argsort((np.sort(before) == np.sort(after)).all(1), kind="stable")[:EXAMPLES]
    samples = np.arange(len(items)), histories.pairs()[1], before[before >= 0], after[after >= 0]
    return Live(
        len(histories),
        [
            Example(titles(histories.last(K).row(r)), titles(before[r]), titles(after[r]))
            for r in chosen
        ],
        {column: _shares(_column(items, column), samples) for column in columns},
    )


def _column(items: pa.Table, name: str) -> pa.ChunkedArray:
    return pc.cast(items[column_name(items, name)], pa.string()).fill_null("(empty)")


def _shares(column: pa.ChunkedArray, samples: tuple[Array, ...]) -> dict[str, list[float]]:
    encoded = column.combine_chunks().dictionary_encode()
    codes, values = encoded.indices.to_numpy(), encoded.dictionary
    counts = np.stack([np.bincount(codes[rows], minlength=len(values)) for rows in samples], 1)
    shares = counts / counts.sum(0).clip(min=1)
    order = np.argsort(-shares[:, 1] - shares[:, 3], kind="stable")
    table = {values[code].as_py(): shares[code].tolist() for code in order[:SHOWN_VALUES]}
    if len(rest := order[SHOWN_VALUES:]):
        table[f"({len(rest):,} others)"] = shares[rest].sum(0).tolist()
    return table
