"""All that the HTTP service does, but for BentoML's wiring in `bentos/service.py`."""

import asyncio
import gc
import logging
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from threading import Event, Thread
from typing import Any

import torch
from pydantic import BaseModel
from starlette.responses import JSONResponse, Response

from fairsid.errors import InputError
from fairsid.hardware import pick_device
from fairsid.progress import show_log
from fairsid.recommend.catalogue import Digested
from fairsid.recommend.fields import parse
from fairsid.serving.batcher import Batcher
from fairsid.serving.browse import browse
from fairsid.serving.connections import close_stalled_connections
from fairsid.serving.exposure import ExposureLog
from fairsid.serving.follower import PARTS, Follower
from fairsid.serving.guard import TOKEN_VARIABLE, keep_bad_requests_out_of_the_log
from fairsid.serving.messages import (
    Answer,
    Answers,
    BrowseRequest,
    Request,
    Requests,
    RerankAnswer,
    RerankRequest,
    SimilarAnswer,
)
from fairsid.serving.monitoring import Metrics
from fairsid.serving.routes import ROUTES
from fairsid.serving.settings import ServeSettings
from fairsid.store.location import Location
from fairsid.store.manifest import verify
from fairsid.store.store import Store

POLL_SECONDS = 1
TIMEOUT_SECONDS = 20  # BentoML keeps 4 kB of every request for this long, answered or not.
MAX_FILTERED_CELLS = 2 * 10**8  # For a batch. A timeout would end the wait, but not the work.
IN_CONTAINER = "BENTOML_CONTAINERIZED" in os.environ

logger = logging.getLogger(__name__)


class Setup:
    """In a Bento, the model lies beside the service. `fairsid serve` names a workspace instead."""

    def __init__(self, beside: Path) -> None:
        self.store = Store(Path(os.environ.get("FAIRSID_FOLDER", beside)))
        self.model = os.environ.get("FAIRSID_MODEL", "champion")
        self.settings = ServeSettings.of_service(beside)
        close_stalled_connections()

    @property
    def options(self) -> dict[str, Any]:
        """For `bentoml.service`. A container's ports are reached from outside its loopback."""
        gpu = {"resources": {"gpu": 1}} if self.settings.device == "cuda" else {}
        host = "0.0.0.0" if IN_CONTAINER else "127.0.0.1"
        # BentoML's own metrics keep a series for every path that anyone has asked for.
        fixed = {
            "http": {"host": host},
            "metrics": {"enabled": False},
            "traffic": {"timeout": TIMEOUT_SECONDS},
        }
        return {"workers": self.settings.workers, **fixed, **gpu}

    def check(self) -> None:
        """Before any worker starts, since BentoML would restart a failing one for ever."""
        pick_device(self.settings.device)
        if IN_CONTAINER and not os.environ.get(TOKEN_VARIABLE):
            raise InputError(f"In a container, the service needs a token in {TOKEN_VARIABLE}.")
        parts = self.store.bundle(self.store.resolve(self.model)), self.store.snapshot()
        for part in (*parts, *filter(None, [self.store.amendments()])):
            verify(part)
        if self.settings.exposure_log:
            Path(self.settings.exposure_log).mkdir(parents=True, exist_ok=True)


class Service:
    def __init__(self, setup: Setup) -> None:
        show_log()
        keep_bad_requests_out_of_the_log()
        settings, self.device = setup.settings, pick_device(setup.settings.device)
        # The event loop needs a core too.
        torch.set_num_threads(max(1, torch.get_num_threads() // settings.workers - 1))
        location = Location(settings.snapshots) if settings.snapshots else None
        self.follower = Follower(setup.store, setup.model, self.device, location)
        self.exposure = ExposureLog(Path(settings.exposure_log)) if settings.exposure_log else None
        self.metrics, self.batcher, self.stopped = Metrics(), Batcher(self._answer), Event()
        self.follower.poll()
        ROUTES.update({"/rerank": self.rerank, "/browse": self.browse})
        gc.freeze()  # Or each full collection walks every object of torch's, and requests wait.
        self.watchers = [
            Thread(target=self._keep_polling, args=[parts], daemon=True)
            for parts in (PARTS[:1], PARTS[1:])
        ]
        for watcher in self.watchers:
            watcher.start()
        logger.info(
            "Serving version %d on %s.", self.follower.recommender.version, self._hardware()
        )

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
            return Answers(answers=self._answer(whole))

        return await self._in_turn(answer)

    async def rerank(self, body: object) -> Response:
        def answer() -> RerankAnswer:
            recommender = self.follower.recommender
            self.metrics.count(recommender, [found := recommender.reranked(request)])
            return found

        request = parse(RerankRequest, body)
        return await self._in_turn(answer)

    async def browse(self, body: object) -> Response:
        request = parse(BrowseRequest, body)
        return await self._in_turn(lambda: browse(self.follower.recommender, request))

    async def similar(self, fields: dict[str, Any]) -> Response:
        def answer() -> SimilarAnswer:
            recommender = self.follower.recommender
            self.metrics.count(recommender, [found := recommender.similar(**fields)])
            return found

        return await self._in_turn(answer)

    def info(self) -> dict[str, Any]:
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
            "snapshot_age_seconds": age(recommender.snapshot.newest_time),
            "problems": dict(follower.problems),
        }

    def stop(self) -> None:
        self.stopped.set()
        for watcher in self.watchers:
            watcher.join()

    @property
    def is_ready(self) -> bool:
        """Not on a Bento's first snapshot alone, which may have items that were since recalled."""
        return {"amendment", "snapshot"} <= self.follower.followed

    def _answer(self, requests: list[Request]) -> list[Answer]:
        recommender = self.follower.recommender  # Read once, so that no answer mixes two.
        requests = list(map(recommender.rows.apply, requests))
        answers = recommender.recommend_many(requests)
        self.metrics.count(recommender, answers)
        if self.exposure:
            self.exposure.record(list(zip(requests, answers, strict=True)), recommender.contexts)
        return answers

    async def _in_turn(self, work: Callable[[], BaseModel]) -> Response:
        return await _as_response(asyncio.wrap_future(self.batcher.thread.submit(work)))

    def _hardware(self) -> str:
        is_gpu = self.device.type == "cuda"
        return f"cuda ({torch.cuda.get_device_name(self.device)})" if is_gpu else "cpu"

    def _keep_polling(self, parts: tuple[str, ...]) -> None:
        self.metrics.set(self.info())
        while not self.stopped.wait(POLL_SECONDS):
            self.follower.poll(parts)
            self.metrics.set(self.info())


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
