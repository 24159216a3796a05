"""Pages as callers get them: as an answer's items, or as Arrow tables with a row for each."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fairsid.ragged import Array
from fairsid.ranking.pages.paging import Pages
from fairsid.recommend.catalogue import Catalogue
from fairsid.recommend.messages import Filtered, ListRequest, Request, UserList


def described(
    catalogue: Catalogue, request: Filtered, items: Array, **columns: list[Any]
) -> list[Any]:
    rows = items[items >= 0][: request.k]
    columns["item_id"] = catalogue.values("item_id", rows)
    titles = catalogue.values("title", rows) if request.titles else [None] * len(rows)
    cells = zip(*columns.values(), titles, strict=False)
    return [dict(zip((*columns, "title"), row, strict=True)) for row in cells]


def listed_items(
    pages: Pages, number: int, outcomes: Sequence[str], request: Request, catalogue: Catalogue
) -> list[Any]:
    items, chances = pages.items[number], pages.probabilities[number]
    columns: dict[str, list[Any]] = {
        "score": pages.scores[number].tolist(),
        "probability": chances[:, 0].tolist(),
        "probabilities": [dict(zip(outcomes, its, strict=True)) for its in chances.tolist()],
    }
    if request.explain:
        pairs = ((number, item) for item in items[items >= 0].tolist())
        columns["because"] = _reasons(pages, pairs, catalogue)
    return described(catalogue, request, items, **columns)


def page_table(
    pages: Pages,
    user_ids: pa.Array,
    outcomes: Sequence[str],
    request: ListRequest,
    catalogue: Catalogue,
) -> pa.Table:
    rows, places = found = np.nonzero(pages.items >= 0)
    items = pages.items[found]
    columns = [user_ids.take(rows), request.offset + places + 1, catalogue.index.ids.take(items)]
    columns += [pages.scores[found], *pages.probabilities[found].T]
    if request.titles:
        columns.append(catalogue.items["title"].take(items))
    if request.explain:
        reasons = _reasons(pages, zip(rows.tolist(), items.tolist(), strict=True), catalogue)
        columns += [[its["reason"] for its in reasons], list(map(_as_cell, reasons))]
    return pa.table(columns, schema=list_schema(outcomes, request))


def answer_table(request: Request, answer: UserList[Any]) -> pa.Table:
    rows, outcomes = [], [*answer.items[0].probabilities] if answer.items else []
    for rank, item in enumerate(answer.items, request.offset + 1):
        row = item.model_dump() | {"user_id": request.user_id, "rank": rank}
        row |= {f"probability_{name}": chance for name, chance in item.probabilities.items()}
        if because := row["because"]:
            row |= {"reason": because["reason"], "because_of": _as_cell(because)}
        rows.append(row)
    return pa.Table.from_pylist(rows, list_schema(outcomes, request))


def list_schema(outcomes: Sequence[str], request: ListRequest) -> pa.Schema:
    further = outcomes[1:]
    return pa.schema(
        {"user_id": pa.string(), "rank": pa.int64(), "item_id": pa.string(), "score": pa.float32()}
        | dict.fromkeys(
            ["probability", *(f"probability_{outcome}" for outcome in further)], pa.float64()
        )
        | ({"title": pa.string()} if request.titles else {})
        | ({"reason": pa.string(), "because_of": pa.string()} if request.explain else {})
    )


def _reasons(pages: Pages, pairs: Iterable[tuple[int, int]], catalogue: Catalogue) -> list[Any]:
    reasons = [pages.reasons[pair] for pair in pairs]
    ids = iter(
        catalogue.values("item_id", np.array([n for its in reasons for n in its.items], int))
    )
    return [{"reason": its.reason, "item_ids": [next(ids) for _ in its.items]} for its in reasons]


def _as_cell(because: dict[str, Any]) -> str:
    """A JSON list, since an id may hold any separator."""
    return json.dumps(because["item_ids"], ensure_ascii=False)
