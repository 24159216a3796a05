"""Close connections that send no whole request. uvicorn would wait for their headers for ever."""

import asyncio
from typing import Any

from uvicorn.config import HTTP_PROTOCOLS
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

CHECK_SECONDS = 5
MAX_HEAD_BYTES = 2**20  # httptools has no limit of its own.


class ImpatientProtocol(HttpToolsProtocol):
    _head_bytes: int | None = None  # While a request's headers are arriving.

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._check_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._check.cancel()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def data_received(self, data: Any) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response("The headers are too long.")

    def _check_later(self) -> None:
        # Between requests, the cycle is the last one's, or None before the first.
        idle = self.cycle is None or self.cycle.response_complete
        wait = max(CHECK_SECONDS, self.timeout_keep_alive or 0)
        loop = asyncio.get_running_loop()
        self._check = loop.call_later(wait, self._close_if_still, idle, self.cycle)

    def _close_if_still(self, idle: bool, cycle: object) -> None:
        if idle and self.cycle is cycle:
            self.transport.close()
        else:
            self._check_later()


def close_stalled_connections() -> None:
    """Before uvicorn starts. BentoML has no option for the protocol that it uses."""
    HTTP_PROTOCOLS["auto"] = f"{__name__}:{ImpatientProtocol.__name__}"
