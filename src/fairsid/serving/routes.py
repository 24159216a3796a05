"""Routes that come with the package, so that a workspace's copy of `bentos/service.py` has them."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from fairsid.errors import InputError

# By path, from a POST's body to its response. The service fills it once its model is loaded.
ROUTES: dict[str, Callable[[Any], Awaitable[Response]]] = {}


def is_json(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("application/json")


async def respond(request: Request) -> Response:
    if request.method != "POST":
        return JSONResponse({"error": "Send a POST."}, 405, {"allow": "POST"})
    # Any web page can make a browser send other types to this machine.
    if request.scope["path"] == "/events" and not is_json(request):
        return JSONResponse({"error": "Send the header Content-Type: application/json."}, 415)
    try:
        body = json.loads(await request.body())
    except (ValueError, RecursionError):
        return JSONResponse({"error": "The body is not JSON."}, 400)
    try:
        return await ROUTES[request.scope["path"]](body)
    except InputError as error:
        return JSONResponse({"error": str(error)}, 400)
