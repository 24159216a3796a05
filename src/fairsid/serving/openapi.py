"""The OpenAPI description and its page.

BentoML's own page loads a tracker from a third party, and its description leaves out every null.
"""

from importlib.resources import files
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.responses import HTMLResponse, JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from fairsid.serving import messages

POSTS = {
    "/recommend": ("The best k items for a user, a history or both", "Request", "Answer"),
    "/recommend_batch": ("Several requests at once", "Requests", "Answers"),
    "/similar": ("The k items most like one item", "SimilarRequest", "SimilarAnswer"),
}
GETS = {
    "/info": "The version, snapshot and device that answer",
    "/metrics": "Prometheus metrics",
    "/livez": "It is up",
    "/readyz": "Its model is loaded and up to date",
}
SCHEMAS = "#/components/schemas/"


class ApiPages:
    """ASGI middleware that answers in place of BentoML's pages."""

    def __init__(self, app: ASGIApp) -> None:
        page = files("fairsid.serving").joinpath("page.html").read_text()
        self.app, self.pages = (
            app,
            {"/": HTMLResponse(page), "/docs.json": JSONResponse(describe())},
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        page = self.pages.get(scope["path"]) if scope["type"] == "http" else None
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
