"""`POST /events`: store them, unless they come too fast or the store is down."""

import time
from itertools import chain
from math import ceil

from starlette.responses import JSONResponse, Response

from fairsid.data.event_types import type_name
from fairsid.data.posted import Posted
from fairsid.errors import TransientError
from fairsid.id_index import as_read
from fairsid.live.store import EventStore
from fairsid.recommend.catalogue import Catalogue
from fairsid.recommend.fields import parse
from fairsid.serving.batcher import Batcher
from fairsid.serving.messages import MAX_EVENTS, PostedEvents
from fairsid.serving.monitoring import Metrics

LATELY_SECONDS = 5
NO_STORE = (
    "This service has nowhere to keep events. Set serve.events, or FAIRSID_EVENTS, to a folder "
    "or to redis://HOST:PORT/0."
)


class EventIntake:
    def __init__(self, store: EventStore | None, per_second: int, metrics: Metrics) -> None:
        self.store, self.per_second, self.metrics = store, per_second, metrics
        self._failure, self._failed_at = "", 0.0
        self._allowance, self._since = float("inf"), time.monotonic()
        # Bodies that arrive together share one write, and so one wait for the disk.
        self._write = Batcher(self._append, undisturbed=0)

    @property
    def problem(self) -> str:
        """Of the last write, if that was lately. A full disk can still be read."""
        return self._failure if time.monotonic() < self._failed_at + LATELY_SECONDS else ""

    async def post(self, body: object, catalogue: Catalogue | None) -> Response:
        events, now = parse(PostedEvents, body).events, time.time()
        if self.store is None:
            return self._refusal(503, NO_STORE, len(events))
        if wait := self._wait_for(len(events)):
            reason = f"A worker takes {self.per_second:,} events a second. None was stored."
            return self._refusal(429, reason, len(events), wait)
        # Events with no time are a basket, as the lines of an order are.
        posted = [
            Posted(
                0,
                as_read(str(event.user_id)),
                event.item_id,
                round(1000 * (now if event.timestamp is None else event.timestamp)),
                type_name(event.event or ""),
                event.quantity,
                event.price,
            )
            for event in events
        ]
        if problem := await self._write(posted):
            return self._refusal(503, f"{problem}\nSend these events again.", len(events))
        self.metrics.events.labels(200).inc(len(events))
        unknown = catalogue.unknown([event.item_id for event in events]) if catalogue else []
        return JSONResponse({"accepted": len(events), "unknown_items": unknown})

    def _append(self, bodies: list[list[Posted]]) -> list[str]:
        assert self.store is not None
        try:
            self.store.append(list(chain.from_iterable(bodies)))
            self._failure = ""
        except TransientError as error:
            self._failure, self._failed_at = str(error), time.monotonic()
        return [self._failure] * len(bodies)

    def _wait_for(self, count: int) -> int:
        """Seconds until so many may come, or 0. A second's worth may come at once."""
        now, most = time.monotonic(), max(self.per_second, MAX_EVENTS)
        self._allowance = min(most, self._allowance + (now - self._since) * self.per_second)
        self._since = now
        if count > self._allowance:
            return ceil((count - self._allowance) / self.per_second)
        self._allowance -= count
        return 0

    def _refusal(self, status: int, reason: str, events: int, seconds: int = 1) -> Response:
        self.metrics.events.labels(status).inc(events)
        return JSONResponse({"error": reason}, status, {"retry-after": str(seconds)})
