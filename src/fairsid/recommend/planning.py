"""From a request's fields to what makes its list: a model, rules and restrictions."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from fairsid.calibration.calibrator import Calibrator, Situation
from fairsid.calibration.contexts import Columns
from fairsid.ragged import Array, Ragged
from fairsid.ranking.carts.evidence import CartState
from fairsid.ranking.keyed import keys_of, pairs_of
from fairsid.ranking.pages.paging import Pager
from fairsid.ranking.pages.pools import CartPool, RankerPool, Visitors
from fairsid.ranking.pages.rules import Rules
from fairsid.ranking.restrictions import ItemMask, Restrictions
from fairsid.ranking.scorer import Scorer
from fairsid.recommend.catalogue import Catalogue
from fairsid.recommend.messages import Request, Row
from fairsid.store.snapshot import Snapshot

RULE_FIELDS = ("only_seen", "max_seen", "max_per", "variety", "boost", "value", "offset", "explain")
CART_OUTCOME = "basket"


class Pagers:
    def __init__(
        self,
        scorer: Scorer,
        calibrator: Calibrator,
        snapshot: Snapshot,
        item_codes: Columns | None = None,
    ) -> None:
        self.scorer, self.calibrator, self.snapshot = scorer, calibrator, snapshot
        self._item_codes = item_codes or calibrator.item_codes(scorer.state.vocabulary)

    def as_of(self, scorer: Scorer, snapshot: Snapshot) -> "Pagers":
        """With newer counts of the same items."""
        return Pagers(scorer, self.calibrator, snapshot, self._item_codes)

    def of(self, situation: Situation = (), has_cart: bool = False) -> Pager:
        """With no baskets in the log to learn from, the ranker takes a cart as the last events."""
        vectors = self.scorer.state.vectors
        if has_cart and (carts := self.snapshot.carts):
            return Pager(partial(CartPool, carts, self._cart_state), [CART_OUTCOME], vectors)

        def calibrate(logits: Array, visits: Array, items: Array) -> Array:
            activity, codes = self.snapshot.activity, self._item_codes
            return self.calibrator.in_situation(logits, visits, items, activity, situation, codes)

        pooling = partial(RankerPool, self.scorer, calibrate)
        return Pager(pooling, self.calibrator.outcomes, vectors, self.scorer.model.is_compact)

    @cached_property
    def _cart_state(self) -> CartState:
        snapshot, carts = self.snapshot, self.snapshot.carts
        assert carts is not None
        vectors = snapshot.vectors.values.numpy()
        return CartState(carts.counts, snapshot.activity, snapshot.histories, vectors, carts.centre)


def rules_of(request: Row, catalogue: Catalogue, k: int, balanced: bool = True) -> Rules:
    return Rules(
        k,
        request.offset,
        catalogue.lift(request),
        catalogue.caps(request),
        request.max_seen or None,  # With 0, they are excluded.
        request.variety,
        balanced and not (request.value or request.only_seen),
        request.explain,
    )


def own_restrictions(
    requests: Sequence[Request], visitors: Visitors, barred: list[list[int]], catalogue: Catalogue
) -> Restrictions:
    """For requests that share their `where`. barred: what each user may not get."""
    listed = []
    for number, (request, own) in enumerate(zip(requests, barred, strict=True)):
        rows = catalogue.rows(request.exclude) + own
        choices = [] if request.allow is None else [catalogue.rows(request.allow)]
        if request.only_seen:
            choices.append(visitors.queries.histories.row(number).tolist())
        if choices:
            rows = list(set(choices[0]).intersection(choices[-1]).difference(rows))
        listed.append(rows)
    allows = np.array([request.allow is not None or request.only_seen for request in requests])
    return Restrictions(Ragged.from_lists(listed), allows, catalogue.mask(requests[0]))


def shared_restrictions(
    histories: Ragged, barred: Ragged, only_seen: bool, mask: ItemMask | None
) -> Restrictions:
    """For many users under one request, whose filters are all in the mask."""
    if not only_seen:
        return Restrictions.of_seen(barred, True, mask)
    rows, items = pairs_of(np.setdiff1d(keys_of(*histories.pairs()), keys_of(*barred.pairs())))
    seen = Ragged.from_lengths(items, np.bincount(rows, minlength=len(histories)))
    return Restrictions(seen, np.ones(len(histories), bool), mask)
