"""The one source of lists, for Python, the command line and HTTP alike."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np
from pydantic import ValidationError

from fairsid.calibration.calibrator import Situation
from fairsid.calibration.contexts import HISTORY, POPULARITY
from fairsid.errors import InputError
from fairsid.hardware import DeviceName, pick_device
from fairsid.model.ranking import Restrictions, rank
from fairsid.ragged import Array, Ragged
from fairsid.serving.bundle import Bundle
from fairsid.serving.messages import Answer, Item, Request
from fairsid.serving.snapshot import Snapshot
from fairsid.serving.store import Store


class Recommender:
    """A bundle and a snapshot. The same two always give the same lists."""

    def __init__(self, bundle: Bundle, snapshot: Snapshot, version: int = 1) -> None:
        self.bundle, self.snapshot, self.version = bundle, snapshot, version
        self.scorer = bundle.scorer_for(snapshot)
        self._contexts = set(bundle.calibrator.contexts.values) - {HISTORY, POPULARITY}
        self._item_counts = self.scorer.model.items.counts.cpu().numpy()
        self._item_ids: list[str] = snapshot.item_ids.to_pylist()
        self._item_rows = {item_id: row for row, item_id in enumerate(self._item_ids)}

    @classmethod
    def load(
        cls, folder: str | Path = ".", model: int | str = "champion", device: DeviceName = "auto"
    ) -> Self:
        """folder: a workspace, or what `save` wrote. model: a number, "champion" or "latest"."""
        store = Store(Path(folder))
        version = store.resolve(model)
        bundle = Bundle.load(store.bundle(version), pick_device(device))
        return cls(bundle, Snapshot.load(store.snapshot()), version)

    def save(self, folder: str | Path) -> None:
        """Write the model and the snapshot, users' histories included, to a folder of their own."""
        store = Store(Path(folder))
        if store.versions():
            raise InputError(f"{folder} already holds a model. Choose another folder.")
        store.set_snapshot(self.snapshot.save)
        store.write_bundle(self.version, self.bundle.save)
        store.set_champion(self.version)

    def recommend(self, user_id: str | None = None, **fields: Any) -> Answer:
        """One list. The keywords are the other fields of `Request`."""
        try:
            request = Request(user_id=user_id, **fields)
        except ValidationError as error:
            problems = (f"{problem['loc'][0]}: {problem['msg']}" for problem in error.errors())
            raise InputError("\n".join(dict.fromkeys(problems))) from None
        return self.recommend_many([request])[0]

    def recommend_many(self, requests: Sequence[Request]) -> list[Answer]:
        """Each list is the one that its request would get alone."""
        answers: dict[int, Answer] = {}
        # A long list widens the beam, which must not change its neighbours' lists.
        groups = defaultdict(list)
        for row, request in enumerate(requests):
            groups[max(request.k, self.scorer.policy.beam_width), self._situation(request)].append(
                row
            )
        for rows in groups.values():
            answers.update(zip(rows, self._answer([requests[row] for row in rows]), strict=True))
        return [answers[row] for row in range(len(requests))]

    def lists(
        self,
        histories: Ragged,
        k: int,
        restrictions: Restrictions | None = None,
        situation: Situation = (),
    ) -> tuple[Array, Array, Array]:
        """[requests, k] items (rows of the snapshot, or -1), scores, and chances by outcome."""
        items, scores, logits = rank(self.scorer, histories, k, restrictions)
        rows, _ = found = np.nonzero(items >= 0)
        counts = self._item_counts[items[found]]
        probabilities = np.zeros(logits.shape)
        probabilities[found] = self.bundle.calibrator.in_situation(
            logits[found], histories.lengths[rows], counts, situation
        )
        return items, scores, probabilities

    def history(self, user_id: str) -> list[str]:
        """The user's items in the snapshot, oldest first."""
        return [self._item_ids[row] for row in self._stored_history(user_id)]

    def title(self, item_id: str) -> str | None:
        if item_id not in self._item_rows:
            raise InputError(f'The catalogue has no item "{item_id}".')
        return self.snapshot.items["title"][self._item_rows[item_id]].as_py()

    @cached_property
    def _user_rows(self) -> dict[str, int]:
        return {user_id: row for row, user_id in enumerate(self.snapshot.user_ids.to_pylist())}

    def _stored_history(self, user_id: str | None) -> list[int]:
        row = None if user_id is None else self._user_rows.get(user_id)
        return [] if row is None else self.snapshot.histories.row(row).tolist()

    def _rows(self, item_ids: list[str] | None) -> list[int]:
        return [self._item_rows[id_] for id_ in item_ids or () if id_ in self._item_rows]

    def _situation(self, request: Request) -> Situation:
        given = request.context or {}
        return tuple((name, given[name]) for name in sorted(self._contexts.intersection(given)))

    def _restriction(self, request: Request, history: list[int]) -> list[int]:
        by_default = request.exclude_seen is None and self.scorer.policy.exclude_seen
        excluded = self._rows(request.exclude) + (
            history if request.exclude_seen or by_default else []
        )
        if request.allow is None:
            return excluded
        return list(set(self._rows(request.allow)).difference(excluded))

    def _answer(self, requests: list[Request]) -> list[Answer]:
        histories = [self._stored_history(r.user_id) + self._rows(r.history) for r in requests]
        restrictions = Restrictions(
            Ragged.from_lists(list(map(self._restriction, requests, histories))),
            np.array([request.allow is not None for request in requests]),
        )
        k = max(request.k for request in requests)
        found = self.lists(
            Ragged.from_lists(histories), k, restrictions, self._situation(requests[0])
        )
        columns = (array.tolist() for array in found)
        answers, outcomes = [], self.bundle.calibrator.outcomes
        for request, history, *row in zip(requests, histories, *columns, strict=True):
            items = [
                Item(
                    item_id=self._item_ids[item],
                    score=score,
                    probability=chances[0],
                    probabilities=dict(zip(outcomes, chances, strict=True)),
                )
                for item, score, chances in zip(*row, strict=True)
                if item >= 0
            ]
            named = [*(request.history or ()), *(request.exclude or ()), *(request.allow or ())]
            answers.append(
                Answer(
                    items=items[: request.k],
                    request_id=uuid4().hex,
                    model_version=self.version,
                    fallback=None
                    if history
                    else "unknown_user"
                    if request.user_id
                    else "no_history",
                    unknown_items=[
                        id_ for id_ in dict.fromkeys(named) if id_ not in self._item_rows
                    ],
                    unknown_context=sorted(set(request.context or ()) - self._contexts),
                )
            )
        return answers
