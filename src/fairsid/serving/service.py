"""All that the HTTP service does, but for BentoML's wiring in `bentos/service.py`."""

import asyncio
import gc
import logging
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from operator import itemgetter
from pathlib import Path
from threading import Event, Thread
from typing import Any

import torch
from pydantic import BaseModel
from starlette.responses import JSONResponse, Response

from fairsid.errors import InputError, TransientError
from fairsid.hardware import pick_device
from fairsid.id_index import as_read
from fairsid.live.store import position_at
from fairsid.live.stores import open_store
from fairsid.live.tail import Tail
from fairsid.progress import show_log
from fairsid.recommend.catalogue import Digested
from fairsid.recommend.fields import parse
from fairsid.recommend.recommender import Recommender
from fairsid.serving.batcher import Batcher
from fairsid.serving.browse import browse
from fairsid.serving.events import EventIntake
from fairsid.serving.exposure import ExposureLog
from fairsid.serving.follower import PARTS, Follower
from fairsid.serving.guard import keep_bad_requests_out_of_the_log
from fairsid.serving.messages import (
    Answer,
    Answers,
    BrowseRequest,
    Request,
    Requests,
    RerankAnswer,
    RerankRequest,
    SimilarAnswer,
    SimilarRequest,
)
from fairsid.serving.monitoring import Metrics
from fairsid.serving.routes import ROUTES
from fairsid.serving.setup import Setup
from fairsid.store.location import Location
from fairsid.store.snapshot import posted_until

POLL_SECONDS = 1
MAX_FILTERED_CELLS = 2 * 10**8  # For a batch. A timeout would end the wait, but not the work.
EXPIRY_SECONDS = 3600
NO_MODEL = "There is no model yet. Post events, and then train one with `fairsid run`."

logger = logging.getLogger(__name__)


class Service:
    def __init__(self, setup: Setup) -> None:
        show_log()
        keep_bad_requests_out_of_the_log()
        settings, self.device = setup.settings, pick_device(setup.settings.device)
        # The event loop needs a core too.
        torch.set_num_threads(max(1, torch.get_num_threads() // settings.workers - 1))
        self.setup, self.followers = setup, dict[str, Follower]()
        events = open_store(settings.events) if settings.events else None
        snapshot = setup.store.current("snapshot")
        self.tail = Tail(events, posted_until(snapshot) if snapshot else 0) if events else None
        self.exposure, test = None, setup.test.name if setup.test else None
        if settings.exposure_log:
            self.exposure = ExposureLog(Path(settings.exposure_log), test, events)
        self.metrics, self.batcher, self.stopped = Metrics(), Batcher(self._answer), Event()
        self.intake = EventIntake(events, settings.events_per_second, self.metrics)
        self._expire_at = 0.0
        self._poll_events()
        self._poll_models(PARTS)
        ROUTES.update({"/rerank": self.rerank, "/browse": self.browse, "/events": self.events})
        gc.freeze()  # Or each full collection walks every object of torch's, and requests wait.
        polls = self._poll_events, *(partial(self._poll_models, p) for p in (PARTS[:1], PARTS[1:]))
        self.watchers = [Thread(target=self._keep, args=[poll], daemon=True) for poll in polls]
        for watcher in self.watchers:
            watcher.start()
        if not self.followers:
            logger.info("%s", NO_MODEL)

    @property
    def follower(self) -> Follower:
        """In an A/B test, the control's."""
        if not self.followers:
            raise TransientError(NO_MODEL)
        return self.followers[self.setup.models[0]]

    async def events(self, body: object) -> Response:
        catalogue = self.follower.recommender.catalogue if self.followers else None
        return await self.intake.post(body, catalogue)

    async def recommend(self, fields: dict[str, Any]) -> Response:
        return await _as_response(self.batcher(Request.model_construct(**fields)))

    async def recommend_batch(self, requests: list[Request]) -> Response:
        def answer() -> Answers:
            recommender = self.follower.recommender
            whole = parse(
                Requests, {"requests": list(map(recommender.rows.apply, requests))}
            ).requests
            most = MAX_FILTERED_CELLS // len(recommender.snapshot.items)
            if _columns_read(whole) > most:
                raise InputError(f"where: a batch's different filters may name {most} columns.")
            return Answers(answers=self._answer(whole, "/recommend_batch"))

        return await self._in_turn(answer)

    async def rerank(self, body: object) -> Response:
        def answer() -> RerankAnswer:
            whole = [self.follower.recommender.rows.apply(request)]
            return self._serve(whole, "/rerank", lambda its, own: [its.reranked(*own)])[0]

        request = parse(RerankRequest, body)
        return await self._in_turn(answer)

    async def browse(self, body: object) -> Response:
        request = parse(BrowseRequest, body)
        return await self._in_turn(lambda: browse(self.follower.recommender, request))

    async def similar(self, fields: dict[str, Any]) -> Response:
        def answer() -> SimilarAnswer:
            request = SimilarRequest.model_construct(**fields)
            return self._serve([request], "/similar", lambda its, _: [its.similar(**fields)])[0]

        return await self._in_turn(answer)

    def info(self) -> dict[str, Any]:
        down = (self.tail.problem or self.intake.problem) if self.tail else ""
        problems = {k: v for its in self.followers.values() for k, v in its.problems.items()}
        events = self.tail.events if self.tail else []
        counted = min((its.counted_until for its in self.followers.values()), default=0)
        live = {
            "experiment": self.setup.test.name if self.setup.test else None,
            "posted_events": len(events),
            "uncounted_events": len(events) - bisect_right(events, counted, key=itemgetter(0)),
            "event_store_up": not down if self.tail else None,
            "problems": problems | ({"events": down} if down else {}),
        }
        if not self.followers:
            return {"model_version": None} | live
        follower, recommender = self.follower, self.follower.recommender
        bundle, facts = recommender.bundle, recommender.bundle.facts
        learnt = facts.data.newest_time if facts.refitted else facts.data.newest_time_before_test

        def age(moment: int | None) -> int | None:
            has_times = bundle.audit["data"]["reading"]["has_times"]
            return round(time.time() - moment / 1000) if has_times and moment else None

        return {
            "model_version": recommender.version,
            "device": self._hardware(),
            "snapshot": follower.loaded["snapshot"],
            "items": len(recommender.snapshot.items),
            "hidden_items": int((~recommender.catalogue.available).sum()),
            "users": len(recommender.snapshot.user_ids),
            "model_age_seconds": age(learnt),
            "snapshot_age_seconds": age(recommender.unamended.newest_time),
        } | live

    def stop(self) -> None:
        self.stopped.set()
        for watcher in self.watchers:
            watcher.join()
        gc.unfreeze()

    @property
    def is_ready(self) -> bool:
        """Not on a Bento's first snapshot alone, which may have items that were since recalled."""
        return all({"amendment", "snapshot"} <= its.followed for its in self.followers.values())

    def _answer(self, requests: list[Request], endpoint: str = "/recommend") -> list[Answer]:
        requests = list(map(self.follower.recommender.rows.apply, requests))
        return self._serve(requests, endpoint, Recommender.recommend_many)

    def _serve(
        self, requests: list[Any], endpoint: str, answer: Callable[[Recommender, Any], list[Any]]
    ) -> list[Any]:
        """Each by its user's arm. Nothing is counted or logged until all have their answers."""
        test, control, groups = self.setup.test, self.follower, defaultdict(list)
        if self.tail and any(request.user_id for request in requests):
            self.tail.catch_up()
        for number, request in enumerate(requests):
            user_id = as_read(request.user_id or "")
            groups[test.arm_of(user_id) if test and user_id else None].append(number)
        served, answers = [], dict[int, Any]()
        for arm, numbers in groups.items():
            # Read once, so that no answer mixes two.
            recommender = (self.followers[arm.model] if arm else control).recommender
            own = [requests[number] for number in numbers]
            served.append((arm, recommender, own, found := answer(recommender, own)))
            answers.update(zip(numbers, found, strict=True))
        for arm, recommender, own, found in served:
            for its in found:
                its.arm = arm.name if arm else None
            self.metrics.count(recommender, found)
            if self.exposure:
                self.exposure.record(zip(own, found, strict=True), recommender.contexts, endpoint)
        return [answers[number] for number in range(len(requests))]

    async def _in_turn(self, work: Callable[[], BaseModel]) -> Response:
        return await _as_response(asyncio.wrap_future(self.batcher.thread.submit(work)))

    def _hardware(self) -> str:
        is_gpu = self.device.type == "cuda"
        return f"cuda ({torch.cuda.get_device_name(self.device)})" if is_gpu else "cpu"

    def _keep(self, poll: Callable[[], None]) -> None:
        self.metrics.set(self.info())
        while not self.stopped.wait(POLL_SECONDS):
            try:
                poll()
            except Exception as error:  # Such as a first model that cannot be loaded.
                logger.error("%s", error)
            self.metrics.set(self.info())

    def _poll_models(self, parts: tuple[str, ...]) -> None:
        setup, address = self.setup, self.setup.settings.snapshots
        if not self.followers and "model" in parts and not setup.waits:
            given = self.device, Location(address) if address else None, self.tail
            self.followers = {m: Follower(setup.store, m, *given) for m in set(setup.models)}
            versions = (str(self.followers[m].recommender.version) for m in setup.models)
            logger.info("Serving version %s on %s.", " and ".join(versions), self._hardware())
        for follower in self.followers.values():
            follower.poll(parts)

    def _poll_events(self) -> None:
        if self.tail is None:
            return
        self.tail.catch_up(retry=True)
        days = self.setup.settings.event_days
        if held := [its.recommender.snapshot.posted_until for its in self.followers.values()]:
            self.tail.drop_until(min(held))
        if time.monotonic() > self._expire_at:
            with suppress(TransientError):  # The tail tells of it.
                self.tail.store.expire(days)
                self.tail.drop_until(position_at(time.time() - days * 86400))
                self._expire_at = time.monotonic() + EXPIRY_SECONDS


def _columns_read(requests: list[Request]) -> int:
    """By their different filters, boosts, values and caps."""
    reads: dict[object, int] = {}
    for request in requests:
        boosted = sum(len(boost.where) for boost in request.boost or ())
        reads[Digested.of(request, "where")] = len(request.where or ())
        reads[Digested.of(request, "boost", "value")] = boosted + bool(request.value)
        reads |= dict.fromkeys(request.max_per or (), 1)
    return sum(reads.values())


async def _as_response(answer: Awaitable[BaseModel]) -> Response:
    try:
        return Response((await answer).model_dump_json(), media_type="application/json")
    except InputError as error:
        return JSONResponse({"error": str(error)}, 400)
    except TransientError as error:
        return JSONResponse({"error": str(error)}, 503)
