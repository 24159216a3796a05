"""The one source of lists, for Python, the command line and HTTP alike."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np
import pyarrow as pa

from fairsid.calibration.calibrator import Situation
from fairsid.calibration.contexts import OWN_CONTEXTS
from fairsid.data.histories import Histories, Queries
from fairsid.data.rejections import RejectedItems
from fairsid.errors import InputError
from fairsid.hardware import DeviceName, pick_device
from fairsid.id_index import rows_in
from fairsid.progress import track
from fairsid.ragged import Array, Ragged
from fairsid.ranking.lists import rank
from fairsid.ranking.restrictions import ItemMask, Restrictions
from fairsid.ranking.similar import Likeness
from fairsid.ranking.sources import BASE_LENGTH
from fairsid.recommend.catalogue import Catalogue, Where
from fairsid.recommend.messages import (
    Answer,
    Filtered,
    ListRequest,
    Request,
    SimilarAnswer,
    SimilarRequest,
    checked_id,
    parse,
)
from fairsid.recommend.tables import list_schema
from fairsid.recommend.users import Users, now_of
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
    ) -> None:
        self.bundle, self.version, self.amendments = bundle, version, amendments or Amendments()
        self.unamended, self.snapshot = snapshot, self.amendments.extend(snapshot)
        self.scorer = bundle.scorer_for(self.snapshot)
        self.catalogue = self._catalogue()
        self._users = Users(self.snapshot, self.catalogue.index)
        self._likeness = Likeness(self.scorer.state.generator, self.scorer.policy.exact_up_to)
        self.contexts = set(bundle.calibrator.contexts.values) - OWN_CONTEXTS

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
        return cls(bundle, snapshot, version, Amendments.load(store.amendments()))

    def save(self, folder: str | Path) -> None:
        """Write the model and the snapshot, users' histories included, to a folder of their own."""
        store = Store(Path(folder))
        if store.versions():
            raise InputError(f"{folder} already holds a model. Choose another folder.")
        store.set_current("snapshot", self.unamended.save)
        store.set_current("amendment", self.amendments.save)
        store.write_bundle(self.version, self.bundle.save)
        store.set_champion(self.version)

    def amended(self, amendments: Amendments) -> "Recommender":
        """Quick where only the hidden items differ."""
        if not amendments.adds_the_same_as(self.amendments):
            return Recommender(self.bundle, self.unamended, self.version, amendments)
        other = copy(self)
        other.amendments = amendments
        other.catalogue = other._catalogue()
        return other

    def recommend(self, user_id: str | int | None = None, **fields: Any) -> Answer:
        """One list. The keywords are the other fields of `Request`."""
        return self.recommend_many([{"user_id": user_id, **fields}])[0]

    def recommend_many(self, requests: Sequence[Request | dict[str, Any]]) -> list[Answer]:
        """Each list is the one that its request would get alone."""
        return self._answer_all(
            [given if isinstance(given, Request) else parse(Request, given) for given in requests]
        )

    def recommend_all(self, **fields: Any) -> pa.Table:
        """Every stored user's list, a row for each item. The keywords are `ListRequest`'s."""
        return pa.concat_tables(self.list_tables(*self.snapshot.users, parse(ListRequest, fields)))

    def list_tables(
        self, user_ids: pa.Array, histories: Histories, rejections: pa.Table, request: ListRequest
    ) -> Iterator[pa.Table]:
        """request: the length, filters and context of every list."""
        catalogue, situation = self.catalogue, self.situation(request)
        if unknown := catalogue.unknown(request.exclude, request.allow):
            logger.warning("Not in the catalogue: %s", ", ".join(unknown))
        mask, schema = (
            catalogue.mask_for_all(request),
            list_schema(self.bundle.calibrator.outcomes, request),
        )
        segments = self.snapshot.segments.of_users(user_ids)
        queries = Queries(histories, np.full(len(user_ids), now_of(request)), segments)
        rejected, without_seen = (
            RejectedItems(rejections, catalogue.index.ids),
            self.excludes_seen(request),
        )
        turned_down = rejected.of(rows_in(user_ids, rejected.users.ids), without_seen)
        size = min(USERS_PER_CHUNK, ROWS_PER_CHUNK // request.k)
        for start in track(range(0, max(1, len(user_ids)), size), "Recommending"):
            chunk, barred = queries[start : start + size], turned_down[start : start + size]
            barred = chunk.histories.followed_by(barred) if without_seen else barred
            restrictions = Restrictions.of_seen(barred, True, mask)
            items, scores, chances = self.lists(chunk, request.k, restrictions, situation)
            rows, places = found = np.nonzero(items >= 0)
            users, item_ids = user_ids.take(start + rows), catalogue.index.ids.take(items[found])
            columns = [users, places + 1, item_ids, scores[found], *chances[found].T]
            titles = [catalogue.items["title"].take(items[found])] if request.titles else []
            yield pa.table(columns + titles, schema=schema)

    def similar(self, item_id: str | int, **fields: Any) -> SimilarAnswer:
        """Items like this one. The keywords are the other fields of `SimilarRequest`."""
        request, catalogue = parse(SimilarRequest, {"item_id": item_id, **fields}), self.catalogue
        seed, mask = catalogue.rows([request.item_id]), catalogue.mask_for_all(request)
        if seed:
            admitted = mask.allowed.copy() if mask else np.ones(len(catalogue.items), bool)
            admitted[seed] = False
            items, scores = self._likeness.nearest(seed[0], request.k, admitted)
        else:
            nobody = self._users.queries([Request()], [now_of(Request())])
            [items], [scores], _ = self.lists(
                nobody, request.k, Restrictions.of_seen(nobody.histories, False, mask)
            )
        return SimilarAnswer(
            items=self._described(request, items, score=scores.tolist()),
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
        items, scores, logits, visits = rank(self.scorer, queries, k, restrictions)
        rows, _ = found = np.nonzero(items >= 0)
        probabilities = np.zeros(logits.shape)
        probabilities[found] = self.bundle.calibrator.in_situation(
            logits[found], visits[rows], items[found], self.snapshot.activity, situation
        )
        return items, scores, probabilities

    def situation(self, request: ListRequest) -> Situation:
        given = request.context or {}
        return tuple((name, given[name]) for name in sorted(self.contexts.intersection(given)))

    def excludes_seen(self, request: ListRequest) -> bool:
        chosen = request.exclude_seen
        return self.scorer.policy.exclude_seen if chosen is None else chosen

    def history(self, user_id: str | int) -> list[str]:
        """The user's items in the snapshot, oldest first."""
        return self.catalogue.values("item_id", self._users.stored_items(checked_id(user_id)))

    def title(self, item_id: str | int) -> str | None:
        if not (rows := self.catalogue.rows([checked_id(item_id)])):
            raise InputError(f'The catalogue has no item "{item_id}".')
        return self.catalogue.values("title", np.array(rows))[0]

    def _catalogue(self) -> Catalogue:
        return Catalogue(self.snapshot.items, self.amendments.unavailable)

    def _restrictions(
        self, requests: Sequence[Filtered], barred: list[list[int]], mask: ItemMask | None
    ) -> Restrictions:
        listed = []
        for request, own in zip(requests, barred, strict=True):
            rows = self.catalogue.rows(request.exclude) + own
            if request.allow is not None:
                rows = list(set(self.catalogue.rows(request.allow)).difference(rows))
            listed.append(rows)
        allows = np.array([request.allow is not None for request in requests])
        return Restrictions(Ragged.from_lists(listed), allows, mask)

    def _described(self, request: Filtered, items: Array, **columns: list[Any]) -> list[Any]:
        rows = items[items >= 0][: request.k]
        columns["item_id"] = self.catalogue.values("item_id", rows)
        titles = self.catalogue.values("title", rows) if request.titles else [None] * len(rows)
        cells = zip(*columns.values(), titles, strict=False)
        return [dict(zip((*columns, "title"), row, strict=True)) for row in cells]

    def _answer_all(self, requests: list[Request]) -> list[Answer]:
        answers: dict[int, Answer] = {}
        groups = defaultdict(list)
        for row, request in enumerate(requests):
            # A long list deepens the sources, which must not change its neighbours' lists.
            groups[
                max(request.k, BASE_LENGTH), Where.of(request).digest, self.situation(request)
            ].append(row)
        for (_, _, situation), rows in groups.items():
            mask = self.catalogue.mask(requests[rows[0]])
            found = self._answer([requests[row] for row in rows], mask, situation)
            answers.update(zip(rows, found, strict=True))
        return [answers[row] for row in range(len(requests))]

    def _answer(
        self, requests: list[Request], mask: ItemMask | None, situation: Situation
    ) -> list[Answer]:
        catalogue, outcomes = self.catalogue, self.bundle.calibrator.outcomes
        times = list(map(now_of, requests))
        queries = self._users.queries(requests, times)
        histories = queries.histories
        seen = [
            self._users.turned_down(request, hides := self.excludes_seen(request))
            + (histories.row(n).tolist() if hides else [])
            for n, request in enumerate(requests)
        ]
        k, restrictions = max(r.k for r in requests), self._restrictions(requests, seen, mask)
        found = self.lists(queries, k, restrictions, situation)
        return [
            Answer(
                items=self._described(
                    request,
                    items,
                    score=scores.tolist(),
                    probability=chances[:, 0].tolist(),
                    probabilities=[dict(zip(outcomes, c, strict=True)) for c in chances.tolist()],
                ),
                request_id=uuid4().hex,
                model_version=self.version,
                fallback=None if length else _why_no_history(request),
                unknown_items=catalogue.unknown(
                    request.history_ids, request.exclude, request.allow
                ),
                unknown_context=sorted(set(request.context or ()) - self.contexts),
                unknown_attributes=self.snapshot.segments.unknown(request.user or {}),
                unknown_events=self._users.unknown_events(request),
                now=now / 1000,
            )
            for request, now, length, items, scores, chances in zip(
                requests, times, histories.lengths, *found, strict=True
            )
        ]


def _why_no_history(request: Request) -> Any:
    return (
        "unknown_user" if request.user_id else "unknown_items" if request.history else "no_history"
    )
