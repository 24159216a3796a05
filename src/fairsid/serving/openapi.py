"""The OpenAPI description, and the service's own page, which shows it below the rows.

BentoML's own page loads a tracker from a third party, and its description leaves out every null.
"""

from importlib.resources import files
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from fairsid.serving import messages
from fairsid.serving.routes import ROUTES, respond

POSTS = {
    "/recommend": ("The best k items for a user, a history or both", "Request", "Answer"),
    "/recommend_batch": ("Several requests at once", "Requests", "Answers"),
    "/similar": ("The k items most like one item", "SimilarRequest", "SimilarAnswer"),
    "/rerank": ("The given items, in a better order", "RerankRequest", "RerankAnswer"),
    "/events": ("What users have just done", "PostedEvents", "Accepted"),
    "/browse": ("What the service's own page offers to pick", "BrowseRequest", "BrowseAnswer"),
}
GETS = {
    "/info": "The version, snapshot and device that answer",
    "/metrics": "Prometheus metrics",
    "/livez": "It is up",
    "/readyz": "Its model is loaded and up to date",
}
SCHEMAS = "#/components/schemas/"
NOTHING_FROM_ELSEWHERE = "default-src 'self' 'unsafe-inline' data:; frame-ancestors 'none'"


class ApiPages:
    """ASGI middleware, behind the guard, that answers in place of BentoML's pages and beside."""

    def __init__(self, app: ASGIApp) -> None:
        text = files("fairsid.serving").joinpath("page.html").read_text("utf-8")
        page = HTMLResponse(text, headers={"content-security-policy": NOTHING_FROM_ELSEWHERE})
        self.app, self.pages = app, {"/": page, "/docs.json": JSONResponse(describe())}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"] if scope["type"] == "http" else ""
        page = await respond(Request(scope, receive)) if path in ROUTES else self.pages.get(path)
        await (page or self.app)(scope, receive, send)


def describe() -> dict[str, Any]:
    kinds: list[type[BaseModel]] = [
        getattr(messages, n) for endpoint in POSTS.values() for n in endpoint[1:]
    ]
    _, schemas = models_json_schema(
        [(k, "validation") for k in kinds], ref_template=SCHEMAS + "{model}"
    )

    def content(name: str) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": {"$ref": SCHEMAS + name}}}}

    paths: dict[str, Any] = {
        path: {
            "post": {
                "summary": summary,
                "requestBody": {"required": True, **content(request)},
                "responses": {
                    "200": {"description": "The answer", **content(answer)},
                    "400": {"description": "A mistake in the request. It names the field"},
                },
            }
        }
        for path, (summary, request, answer) in POSTS.items()
    }
    paths["/events"]["post"]["responses"] |= {
        "429": {"description": "Too many events. None was stored"},
        "503": {"description": "The store is down. Send them again"},
    }
    for path, summary in GETS.items():
        paths[path] = {"get": {"summary": summary, "responses": {"200": {"description": "OK"}}}}
    token = {"type": "http", "scheme": "bearer", "description": "If FAIRSID_TOKEN is set."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "fairsid", "version": "1"},
        "paths": paths,
        "security": [{}, {"token": []}],
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"token": token}},
    }
