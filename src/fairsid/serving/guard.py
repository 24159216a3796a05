"""ASGI middleware that keeps the service private and its requests small."""

import logging
import os
import sys
from hmac import compare_digest
from ipaddress import ip_address

from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

TOKEN_VARIABLE = "FAIRSID_TOKEN"
MAX_BODY_BYTES = 4 * 2**20
PROBES = ("/livez", "/readyz", "/healthz")


class Guard:
    """With a token set, every caller needs it. With none, only this machine may call."""

    def __init__(self, app: ASGIApp) -> None:
        self.app, self.token = app, os.environ.get(TOKEN_VARIABLE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        guarded = scope["type"] == "http" and scope["path"] not in PROBES
        if guarded and (refusal := self._refusal(scope)):
            status, reason = refusal
            await JSONResponse({"error": reason}, status)(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        if self.token:
            offered = headers.get("authorization", "").encode("latin-1")
            if not compare_digest(offered, f"Bearer {self.token}".encode()):
                return 401, "Send the header Authorization: Bearer <token>."
        elif not _is_local(scope):
            return 403, f"To serve other machines, start the service with {TOKEN_VARIABLE} set."
        if "transfer-encoding" in headers:
            return 411, "Send the body with a Content-Length."
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, f"A request's body may be at most {MAX_BODY_BYTES} bytes."
        return None


def keep_bad_requests_out_of_the_log() -> None:
    """BentoML logs each as a traceback that quotes the request. The access log has its 400."""
    logger = logging.getLogger("bentoml._internal.server.http_app")
    logger.addFilter(lambda _: not isinstance(sys.exception(), ValidationError))


def _is_local(scope: Scope) -> bool:
    """By the address that was called, since forwarding headers can rewrite the caller's."""
    host, port = scope["server"]
    return port is None or ip_address(host).is_loopback  # No port: a Unix socket.
