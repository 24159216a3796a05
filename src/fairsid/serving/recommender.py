"""The one source of lists, for Python, the command line and HTTP alike."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np
import pyarrow as pa

from fairsid.calibration.calibrator import Situation
from fairsid.calibration.contexts import HISTORY, POPULARITY
from fairsid.data.activity import popularity_groups
from fairsid.data.histories import Queries
from fairsid.errors import InputError
from fairsid.hardware import DeviceName, pick_device
from fairsid.ragged import Array, Ragged
from fairsid.ranking.lists import rank
from fairsid.ranking.restrictions import Restrictions, Shelf
from fairsid.ranking.similar import Likeness
from fairsid.ranking.sources import BASE_LENGTH
from fairsid.serving.amendments import Amendments
from fairsid.serving.bundle import Bundle
from fairsid.serving.catalogue import Catalogue, Where
from fairsid.serving.messages import (
    Answer,
    Filtered,
    ListRequest,
    Request,
    SimilarAnswer,
    SimilarRequest,
    checked_id,
    parse,
)
from fairsid.serving.snapshot import Snapshot
from fairsid.serving.store import Store, from_a_copy
from fairsid.serving.tables import list_tables
from fairsid.serving.users import Users, now_of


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
        self.contexts = set(bundle.calibrator.contexts.values) - {HISTORY, POPULARITY}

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
        return cls(bundle, snapshot, version, Amendments.load(store.current("amendment")))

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
            [its if isinstance(its, Request) else parse(Request, its) for its in requests]
        )

    def recommend_all(self, **fields: Any) -> pa.Table:
        """Every stored user's list, a row for each item. The keywords are `ListRequest`'s."""
        return pa.concat_tables(list_tables(self, *self.snapshot.users, parse(ListRequest, fields)))

    def similar(self, item_id: str | int, **fields: Any) -> SimilarAnswer:
        """Items like this one. The keywords are the other fields of `SimilarRequest`."""
        request, catalogue = parse(SimilarRequest, {"item_id": item_id, **fields}), self.catalogue
        seed, shelf = catalogue.rows([request.item_id]), catalogue.shelf_for_all(request)
        if seed:
            admitted = shelf.holds.copy() if shelf else np.ones(len(catalogue.items), bool)
            admitted[seed] = False
            items, scores = self._likeness.nearest(seed[0], request.k, admitted)
        else:
            nobody = self._users.queries([Request()], [now_of(Request())])
            [items], [scores], _ = self.lists(
                nobody, request.k, Restrictions.of_seen(nobody.histories, False, shelf)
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
            shelf, seen = self.catalogue.shelf(Request()), self.scorer.policy.exclude_seen
            restrictions = Restrictions.of_seen(queries.histories, seen, shelf)
        items, scores, logits = rank(self.scorer, queries, k, restrictions)
        rows, _ = found = np.nonzero(items >= 0)
        counts = self.snapshot.activity.counts[items[found]]
        probabilities = np.zeros(logits.shape)
        probabilities[found] = self.bundle.calibrator.in_situation(
            logits[found], queries.histories.lengths[rows], counts, situation
        )
        return items, scores, probabilities

    @cached_property
    def popularity_groups(self) -> Array:
        """[items] by all events so far."""
        return popularity_groups(self.snapshot.activity.counts).astype(np.int8)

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
        self, requests: Sequence[Filtered], barred: list[list[int]], shelf: Shelf | None
    ) -> Restrictions:
        listed = []
        for request, own in zip(requests, barred, strict=True):
            rows = self.catalogue.rows(request.exclude) + own
            if request.allow is not None:
                rows = list(set(self.catalogue.rows(request.allow)).difference(rows))
            listed.append(rows)
        allows = np.array([request.allow is not None for request in requests])
        return Restrictions(Ragged.from_lists(listed), allows, shelf)

    def _described(self, request: Filtered, items: Array, **columns: list[Any]) -> list[Any]:
        rows = items[items >= 0][: request.k]
        columns["item_id"] = self.catalogue.values("item_id", rows)
        titles = self.catalogue.values("title", rows) if request.titles else [None] * len(rows)
        cells = zip(*columns.values(), titles, strict=False)
        return [dict(zip((*columns, "title"), its, strict=True)) for its in cells]

    def _answer_all(self, requests: list[Request]) -> list[Answer]:
        answers: dict[int, Answer] = {}
        groups = defaultdict(list)
        for row, request in enumerate(requests):
            # A long list deepens the sources, which must not change its neighbours' lists.
            groups[
                max(request.k, BASE_LENGTH), Where.of(request).digest, self.situation(request)
            ].append(row)
        for (_, _, situation), rows in groups.items():
            shelf = self.catalogue.shelf(requests[rows[0]])
            found = self._answer([requests[row] for row in rows], shelf, situation)
            answers.update(zip(rows, found, strict=True))
        return [answers[row] for row in range(len(requests))]

    def _answer(
        self, requests: list[Request], shelf: Shelf | None, situation: Situation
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
        k, restrictions = max(r.k for r in requests), self._restrictions(requests, seen, shelf)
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
