"""The one source of lists, for Python, the command line and HTTP alike."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np
import pyarrow as pa

from fairsid.calibration.calibrator import Situation
from fairsid.data.counts.activity import Activity
from fairsid.data.histories import Histories, Queries
from fairsid.data.rejections import RejectedItems
from fairsid.errors import InputError
from fairsid.files import replace_text
from fairsid.hardware import pick_device
from fairsid.id_index import rows_in
from fairsid.progress import track
from fairsid.ragged import Array, Ragged
from fairsid.ranking.pages.pools import Visitors
from fairsid.ranking.pages.rules import Rules
from fairsid.ranking.restrictions import Restrictions
from fairsid.ranking.similar import Likeness
from fairsid.ranking.sources import BASE_LENGTH
from fairsid.recommend.audiences import audience_table
from fairsid.recommend.catalogue import Catalogue, Digested
from fairsid.recommend.fields import parse
from fairsid.recommend.messages import (
    Answer,
    AudienceRequest,
    ListRequest,
    Request,
    RerankAnswer,
    RerankRequest,
    SimilarAnswer,
    SimilarRequest,
    checked_id,
)
from fairsid.recommend.planning import (
    RULE_FIELDS,
    Pagers,
    own_restrictions,
    rules_of,
    shared_restrictions,
)
from fairsid.recommend.reranking import rerank
from fairsid.recommend.rows import ROWS_FILE, Rows
from fairsid.recommend.tables import described, listed_items, page_table
from fairsid.recommend.users import PostedBy, Users, now_of
from fairsid.settings import DeviceName
from fairsid.store.amendments import Amendments
from fairsid.store.bundle import Bundle
from fairsid.store.snapshot import Snapshot
from fairsid.store.store import Store, from_a_copy

USERS_PER_CHUNK, ROWS_PER_CHUNK = 4096, 2**18

logger = logging.getLogger(__name__)


class Recommender:
    """A bundle, a snapshot and its amendments. The same three always give the same lists."""

    def __init__(
        self,
        bundle: Bundle,
        snapshot: Snapshot,
        version: int = 1,
        amendments: Amendments | None = None,
        rows: Rows | None = None,
        posted: PostedBy | None = None,
    ) -> None:
        """posted: in the service, the events that are newer than the snapshot."""
        self.rows = rows or Rows()
        self.bundle, self.version, self.amendments = bundle, version, amendments or Amendments()
        self.unamended, self.snapshot = snapshot, self.amendments.extend(snapshot)
        self.scorer = bundle.scorer_for(self.snapshot)
        self.catalogue = self._catalogue()
        counted_types = bundle.facts.settings.get("data", {}).get("event_types", ())
        self.users = Users(self.snapshot, self.catalogue.index, posted, counted_types)
        self.pagers = Pagers(self.scorer, bundle.calibrator, self.snapshot)
        self._likeness = Likeness(self.scorer.state.generator, self.scorer.policy.exact_up_to)
        self.contexts = bundle.calibrator.contexts.requested

    @classmethod
    def load(
        cls, folder: str | Path = ".", model: int | str = "champion", device: DeviceName = "auto"
    ) -> Self:
        """folder: a workspace, or what `save` wrote. model: a number, "champion" or "latest"."""
        store = Store(Path(folder))
        version = store.resolve(model)
        bundle = from_a_copy(
            store.bundle(version), partial(Bundle.load, device=pick_device(device))
        )
        snapshot = from_a_copy(store.snapshot(), Snapshot.load)
        return cls(
            bundle, snapshot, version, Amendments.load(store.amendments()), Rows.load(store.root)
        )

    def save(self, folder: str | Path) -> None:
        """Write the model and the snapshot, users' histories included, to a folder of their own."""
        store = Store(Path(folder))
        if store.versions():
            raise InputError(f"{folder} already holds a model. Choose another folder.")
        store.set_current("snapshot", self.unamended.save)
        store.set_current("amendment", self.amendments.save)
        store.write_bundle(self.version, self.bundle.save)
        store.set_champion(self.version)
        if self.rows.named:
            replace_text(store.root / ROWS_FILE, self.rows.as_json())

    def amended(self, amendments: Amendments) -> "Recommender":
        """Quick where only the hidden items differ."""
        if not amendments.adds_the_same_as(self.amendments):
            parts = self.bundle, self.unamended, self.version, amendments, self.rows
            return Recommender(*parts, self.users.posted)
        other = copy(self)
        other.amendments = amendments
        other.catalogue = other._catalogue()
        return other

    def as_of(self, activity: Activity) -> Self:
        """With newer counts of the same items."""
        other = copy(self)
        other.snapshot = replace(self.snapshot, activity=activity)
        other.scorer = self.scorer.as_of(activity)
        other.pagers = self.pagers.as_of(other.scorer, other.snapshot)
        return other

    def with_rows(self, rows: Rows) -> Self:
        other = copy(self)
        other.rows = rows
        return other

    def check_rows(self) -> None:
        """That each named row can be answered from this catalogue."""
        if self.rows.problem:
            raise InputError(self.rows.problem)
        for name in self.rows.named:
            try:
                self.recommend(row=name)
            except InputError as error:
                raise InputError(f"rows.{name}.{error}") from None

    def recommend(self, user_id: str | int | None = None, **fields: Any) -> Answer:
        """One list. The keywords are the other fields of `Request`."""
        return self.recommend_many([{"user_id": user_id, **fields}])[0]

    def recommend_many(self, requests: Sequence[Request | dict[str, Any]]) -> list[Answer]:
        """Each list is the one that its request would get alone."""
        parsed = (its if isinstance(its, Request) else parse(Request, its) for its in requests)
        whole, groups = list(map(self.rows.apply, parsed)), defaultdict(list)
        for number, request in enumerate(whole):
            rules = Digested.of(request, *RULE_FIELDS).digest
            # A long list deepens the sources, which must not change its neighbours' lists.
            k = request.k if rules else max(request.k, BASE_LENGTH)
            model = self.situation(request), bool(self.catalogue.rows(request.basket))
            groups[k, rules, Digested.of(request, "where").digest, model].append(number)
        answers: dict[int, Answer] = {}
        for numbers in groups.values():
            answers.update(zip(numbers, self._answer([whole[n] for n in numbers]), strict=True))
        return [answers[number] for number in range(len(whole))]

    def rerank(
        self, items: Sequence[str | int], user_id: str | int | None = None, **fields: Any
    ) -> RerankAnswer:
        """A category's or a search's items in a better order. The keywords are `Request`'s."""
        return self.reranked(parse(RerankRequest, {"items": items, "user_id": user_id, **fields}))

    def reranked(self, request: RerankRequest) -> RerankAnswer:
        def answer(whole: Request) -> Answer:
            return self._answer([whole], balanced=False)[0]

        return rerank(self.rows.apply(request), self.catalogue, answer)

    def audience(self, item_id: str | int, n: int = 1000, **fields: Any) -> pa.Table:
        """The users most likely to choose it. The keywords are `exclude_seen` and `now`."""
        request = parse(AudienceRequest, {"item_id": item_id, "n": n, **fields})
        return audience_table(request, self.scorer, self.snapshot, self.catalogue)

    def recommend_all(self, **fields: Any) -> pa.Table:
        """Every stored user's list, a row for each item. The keywords are `ListRequest`'s."""
        return pa.concat_tables(self.list_tables(*self.snapshot.users, parse(ListRequest, fields)))

    def list_tables(
        self, user_ids: pa.Array, histories: Histories, rejections: pa.Table, request: ListRequest
    ) -> Iterator[pa.Table]:
        """request: the length, filters and context of every list."""
        request, catalogue = self.rows.apply(request), self.catalogue
        if unknown := catalogue.unknown(request.exclude, request.allow, request.basket):
            logger.warning("Not in the catalogue: %s", ", ".join(unknown))
        cart, mask = self._cart(request), catalogue.mask_for_all(request)
        pager = self.pagers.of(self.situation(request), bool(cart))
        rules = rules_of(request, catalogue, request.k)
        segments = self.snapshot.segments.of_users(user_ids)
        queries = Queries(histories, np.full(len(user_ids), now_of(request)), segments)
        rejected, without_seen = (
            RejectedItems(rejections, catalogue.index.ids),
            self.excludes_seen(request),
        )
        turned_down = rejected.of(
            rows_in(user_ids, rejected.users.ids), without_seen or request.only_seen
        )
        size = min(USERS_PER_CHUNK, ROWS_PER_CHUNK // request.k)
        for start in track(range(0, max(1, len(user_ids)), size), "Recommending"):
            visitors = Visitors.of(queries[(chunk := slice(start, start + size))], cart)
            seen, barred = (
                visitors.queries.histories,
                turned_down[chunk].followed_by(visitors.carts),
            )
            barred = seen.followed_by(barred) if without_seen else barred
            pages = pager.pages(
                visitors, shared_restrictions(seen, barred, request.only_seen, mask), rules
            )
            yield page_table(pages, user_ids[chunk], pager.outcomes, request, catalogue)

    def similar(self, item_id: str | int, **fields: Any) -> SimilarAnswer:
        """Items like this one. The keywords are the other fields of `SimilarRequest`."""
        request, catalogue = parse(SimilarRequest, {"item_id": item_id, **fields}), self.catalogue
        seed, mask = catalogue.rows([request.item_id]), catalogue.mask_for_all(request)
        if seed:
            admitted = mask.allowed.copy() if mask else np.ones(len(catalogue.items), bool)
            admitted[seed] = False
            items, scores = self._likeness.nearest(seed[0], request.k, admitted)
        else:
            nobody = self.users.queries([Request()], [now_of(Request())])
            [items], [scores], _ = self.lists(
                nobody, request.k, Restrictions.of_seen(nobody.histories, False, mask)
            )
        return SimilarAnswer(
            items=described(catalogue, request, items, score=scores.tolist()),
            request_id=uuid4().hex,
            model_version=self.version,
            fallback=None if seed else "unknown_items",
            unknown_items=catalogue.unknown([request.item_id], request.exclude, request.allow),
        )

    def lists(
        self,
        queries: Queries,
        k: int,
        restrictions: Restrictions | None = None,
        situation: Situation = (),
    ) -> tuple[Array, Array, Array]:
        """[requests, k] items (rows of the snapshot, or -1), scores, and chances by outcome."""
        if restrictions is None:
            mask, seen = self.catalogue.mask(Request()), self.scorer.policy.exclude_seen
            restrictions = Restrictions.of_seen(queries.histories, seen, mask)
        pages = self.pagers.of(situation).pages(Visitors.of(queries), restrictions, Rules(k))
        return pages.items, pages.scores, pages.probabilities

    def situation(self, request: ListRequest) -> Situation:
        if not (given := request.context):
            return ()
        return tuple((name, given[name]) for name in sorted(self.contexts.intersection(given)))

    def excludes_seen(self, request: ListRequest) -> bool:
        if request.max_seen == 0 or request.exclude_seen is not None:
            return request.max_seen == 0 or bool(request.exclude_seen)
        return self.scorer.policy.exclude_seen and not (request.only_seen or request.max_seen)

    def history(self, user_id: str | int) -> list[str]:
        """The user's items in the snapshot, oldest first."""
        return self.catalogue.values("item_id", self.users.stored_items(checked_id(user_id)))

    def title(self, item_id: str | int) -> str | None:
        if not (rows := self.catalogue.rows([checked_id(item_id)])):
            raise InputError(f'The catalogue has no item "{item_id}".')
        return self.catalogue.values("title", np.array(rows))[0]

    def _catalogue(self) -> Catalogue:
        return Catalogue(self.snapshot.items, self.amendments.unavailable, self.scorer.state.demand)

    def _cart(self, request: ListRequest) -> list[int]:
        return list(dict.fromkeys(self.catalogue.rows(request.basket)))

    def _answer(self, requests: Sequence[Request], balanced: bool = True) -> list[Answer]:
        """They share their `where`, their rules and their model."""
        catalogue, first, times = self.catalogue, requests[0], list(map(now_of, requests))
        queries, carts = self.users.queries(requests, times), list(map(self._cart, requests))
        visitors, histories = Visitors(queries, Ragged.from_lists(carts)), queries.histories
        barred = [
            self.users.turned_down(
                request, (hides := self.excludes_seen(request)) or request.only_seen
            )
            + (histories.row(n).tolist() if hides else [])
            + carts[n]
            for n, request in enumerate(requests)
        ]
        pager = self.pagers.of(self.situation(first), bool(carts[0]))
        rules = rules_of(first, catalogue, max(request.k for request in requests), balanced)
        pages = pager.pages(
            visitors, own_restrictions(requests, visitors, barred, catalogue), rules
        )
        return [
            Answer(
                items=listed_items(pages, n, pager.outcomes, request, catalogue),
                request_id=uuid4().hex,
                model_version=self.version,
                fallback=None if length or carts[n] else _why_no_history(request),
                unknown_items=catalogue.unknown(
                    request.history_ids, request.basket, request.exclude, request.allow
                ),
                unknown_context=sorted(set(request.context or ()) - self.contexts),
                unknown_attributes=self.snapshot.segments.unknown(request.user or {}),
                unknown_events=self.users.unknown_events(request),
                now=times[n] / 1000,
            )
            for n, (request, length) in enumerate(zip(requests, histories.lengths, strict=True))
        ]


def _why_no_history(request: Request) -> Any:
    if request.user_id:
        return "unknown_user"
    return "unknown_items" if request.history or request.basket else "no_history"
