"""Lists as Arrow tables, with a row for each item."""

from collections.abc import Sequence

import pyarrow as pa

from fairsid.recommend.messages import Answer, ListRequest, Request


def answer_table(outcomes: Sequence[str], request: Request, answer: Answer) -> pa.Table:
    schema, rows = list_schema(outcomes, request), []
    for rank, item in enumerate(answer.items, 1):
        cells = request.user_id, rank, item.item_id, item.score, *item.probabilities.values()
        rows.append(dict(zip(schema.names, (*cells, item.title), strict=False)))
    return pa.Table.from_pylist(rows, schema)


def list_schema(outcomes: Sequence[str], request: ListRequest) -> pa.Schema:
    further = outcomes[1:]
    return pa.schema(
        {"user_id": pa.string(), "rank": pa.int64(), "item_id": pa.string(), "score": pa.float32()}
        | dict.fromkeys(
            ["probability", *(f"probability_{outcome}" for outcome in further)], pa.float64()
        )
        | ({"title": pa.string()} if request.titles else {})
    )
