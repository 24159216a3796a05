"""A category's or a search's items in a better order. All come back."""

from collections.abc import Callable

import numpy as np

from fairsid.recommend.catalogue import Catalogue
from fairsid.recommend.messages import (
    Answer,
    Item,
    Request,
    RerankAnswer,
    RerankRequest,
    UnrankedItem,
)

NO_FILTERS = dict.fromkeys(("where", "exclude", "max_per", "max_seen", "basket")) | {
    "only_seen": False,
    "exclude_seen": False,
}


def rerank(
    request: RerankRequest, catalogue: Catalogue, answer: Callable[[Request], Answer]
) -> RerankAnswer:
    """First what meets every filter and cap, then the rest, then hidden and unknown items."""
    rows = list(dict.fromkeys(catalogue.rows(request.items)))
    allowed = set(rows if request.allow is None else catalogue.rows(request.allow))

    def ids(chosen: list[int]) -> list[str]:
        return catalogue.values("item_id", np.array(chosen, int))

    def ranked(chosen: list[int], **changes: object) -> Answer:
        whole = {"allow": ids(chosen), "k": max(1, len(chosen)), "offset": 0}
        return answer(request.model_copy(update=whole | changes))

    def rest() -> list[int]:
        placed = set(catalogue.rows([item.item_id for item in items]))
        return [row for row in rows if row not in placed]

    first = ranked([row for row in rows if row in allowed], exclude_seen=bool(request.exclude_seen))
    items: list[Item | UnrankedItem] = [*first.items]
    if available := [row for row in rest() if catalogue.available[row]]:
        items += ranked(available, **NO_FILTERS).items
    unknown = catalogue.unknown(request.items)
    items += [UnrankedItem(item_id=item_id) for item_id in ids(rest()) + unknown]
    changes = {
        "items": items[request.offset :][: request.k],
        "unknown_items": list(
            dict.fromkeys(unknown + catalogue.unknown(request.allow) + first.unknown_items)
        ),
    }
    return RerankAnswer(**dict(first) | changes)
