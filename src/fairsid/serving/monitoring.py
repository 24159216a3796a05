"""The service's Prometheus metrics."""

import asyncio
import time
from collections import Counter as Tally
from typing import TYPE_CHECKING, Any

import numpy as np
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fairsid.audit.metrics import gap
from fairsid.data.counts.activity import BANDS
from fairsid.serving.openapi import POSTS

if TYPE_CHECKING:
    from fairsid.recommend.recommender import Recommender

LATENCIES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 5)
GAUGES = {
    "model_version": "The version that answers.",
    "model_age_seconds": "Time since the newest event that its weights learnt from.",
    "snapshot_age_seconds": "Time since the snapshot's newest event.",
    "problems": "Parts that are out of date because the new ones could not be loaded.",
    "event_store_up": "1 if posted events can be stored and read, and 0 if not.",
}
REMEMBERED_SLOTS = 100_000  # For the demand gap, whose older slots fade.


class Metrics:
    def __init__(self) -> None:
        # Only now has BentoML told the library where the workers share their figures.
        from prometheus_client import Counter, Gauge, Histogram

        self.answers = Counter("fairsid_answers", "Lists served.", ["version", "fallback"])
        self.exposure = Counter(
            "fairsid_exposure", "Items served, by band of demand. 1: best sellers.", ["group"]
        )
        self.events = Counter(
            "fairsid_events", "Events posted, by the answer's status.", ["status"]
        )
        self.batches = Histogram(
            "fairsid_batch_size", "Requests that were answered together.", buckets=(1, 4, 16, 64)
        )
        self.gap = Gauge(
            "fairsid_demand_gap",
            "Of recent lists, from what users chose in validation.",
            multiprocess_mode="livemostrecent",
        )
        self.gap.set(float("nan"))
        self._slots = np.zeros(BANDS)
        self.gauges = {
            name: Gauge(f"fairsid_{name}", meaning, multiprocess_mode="livemostrecent")
            for name, meaning in GAUGES.items()
        }

    def count(self, recommender: "Recommender", answers: list[Any]) -> None:
        self.batches.observe(len(answers))
        for fallback, count in Tally(answer.fallback for answer in answers).items():
            self.answers.labels(recommender.version, fallback or "none").inc(count)
        rows = recommender.catalogue.rows(
            [item.item_id for answer in answers for item in answer.items]
        )
        slots = np.bincount(recommender.snapshot.activity.bands[rows], minlength=BANDS)
        for band in slots.nonzero()[0].tolist():
            self.exposure.labels(band + 1).inc(slots[band])
        self._slots = self._slots * np.exp(-len(rows) / REMEMBERED_SLOTS) + slots
        frontier = recommender.scorer.policy.frontier
        if frontier and frontier.shares and rows:
            self.gap.set(float(gap(self._slots / self._slots.sum() - frontier.shares)))

    def set(self, info: dict[str, Any]) -> None:
        for name, value in (info | {"problems": len(info["problems"])}).items():
            if name in self.gauges:
                self.gauges[name].set(float("nan") if value is None else value)


class Timing:
    """ASGI middleware that records each request's latency."""

    def __init__(self, app: ASGIApp) -> None:
        from prometheus_client import Histogram

        labels, self.app = ["endpoint", "status"], app
        self.latency = Histogram("fairsid_request_seconds", "Latency.", labels, buckets=LATENCIES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") not in POSTS:
            return await self.app(scope, receive, send)
        start, status = time.perf_counter(), 500

        async def noted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, noted)
        except asyncio.CancelledError:  # BentoML's timeout wraps this, and answers by itself.
            status = 504
            raise
        finally:
            self.latency.labels(scope["path"], status).observe(time.perf_counter() - start)


def metrics_page(_: object) -> Response:
    """The figures of all workers."""
    from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
    from prometheus_client.multiprocess import MultiProcessCollector

    MultiProcessCollector(registry := CollectorRegistry())
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
