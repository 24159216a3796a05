"""ASGI middleware that keeps the service private and its requests small."""

import logging
import os
import re
import sys
from hmac import compare_digest
from ipaddress import ip_address

from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

TOKEN_VARIABLE = "FAIRSID_TOKEN"
MAX_BODY_BYTES = 4 * 2**20
# The probes and the API's page hold no data.
OPEN = re.compile(r"/(livez|readyz|healthz|docs\.json|static_content/[\w.-]+|)")
LOCAL_NAME = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?", re.IGNORECASE)
FORWARDED = {"forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via"}


class Guard:
    """With a token set, every caller needs it. With none, only this machine may call."""

    def __init__(self, app: ASGIApp) -> None:
        self.app, self.token = app, os.environ.get(TOKEN_VARIABLE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        guarded = scope["type"] == "http" and not OPEN.fullmatch(scope["path"])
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
        elif not _is_local(scope, headers):
            return 403, f"To serve other machines, start the service with {TOKEN_VARIABLE} set."
        if "transfer-encoding" in headers:
            return 411, "Send the body with a Content-Length."
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, f"A request's body may be at most {MAX_BODY_BYTES} bytes."
        if re.search("form|pickle", headers.get("content-type", "")):
            return 415, "Send JSON, with the header Content-Type: application/json."
        return None


def keep_bad_requests_out_of_the_log() -> None:
    """BentoML logs each as a traceback that quotes the request. The access log has its 400."""
    for handler in (*logging.getLogger("bentoml").handlers, *logging.getLogger().handlers):
        handler.addFilter(lambda _: not isinstance(sys.exception(), ValidationError))


def _is_local(scope: Scope, headers: Headers) -> bool:
    """By the address that was called, since forwarding headers can rewrite the caller's.

    The name must be local too, or a web page could point its own name at this machine.
    """
    if FORWARDED & set(headers):  # A proxy on this machine calls for others.
        return False
    host, port = scope["server"]
    if port is None:  # A Unix socket.
        return True
    return ip_address(host).is_loopback and bool(LOCAL_NAME.fullmatch(headers.get("host", "")))
