"""The HTTP service. In a built Bento the model lies beside this file."""

from pathlib import Path
from typing import Any

import bentoml
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from fairsid.serving.guard import Guard
from fairsid.serving.messages import (
    Answer,
    Answers,
    Request,
    Requests,
    SimilarAnswer,
    SimilarRequest,
)
from fairsid.serving.monitoring import Timing, metrics_page
from fairsid.serving.openapi import ApiPages
from fairsid.serving.setup import Setup

setup = Setup(Path(__file__).parent)
api: Any = bentoml.api


async def info(_: object) -> Response:
    fairsid: Any = bentoml.get_current_service()
    return JSONResponse(fairsid.service.info())


@bentoml.asgi_app(Starlette(routes=[Route("/info", info), Route("/metrics", metrics_page)]))
@bentoml.service(name="fairsid", **setup.options)
class Fairsid:
    """Recommendations. `GET /info` names the version, the snapshot and the device."""

    @bentoml.on_deployment
    def check() -> None:
        setup.check()

    def __init__(self) -> None:
        from fairsid.serving.service import Service  # Only a worker needs torch.

        self.service = Service(setup)

    async def __is_ready__(self) -> bool:
        return self.service.is_ready

    @bentoml.on_shutdown
    def stop(self) -> None:
        self.service.stop()

    @api(input_spec=Request, output_spec=Answer)
    async def recommend(self, **fields: Any) -> Response:
        """The best k items for a stored user, a history, or both."""
        return await self.service.recommend(fields)

    @api(input_spec=Requests, output_spec=Answers)
    async def recommend_batch(self, **fields: Any) -> Response:
        """Several requests at once."""
        return await self.service.recommend_batch(fields["requests"])

    @api(input_spec=SimilarRequest, output_spec=SimilarAnswer)
    async def similar(self, **fields: Any) -> Response:
        """The k items that are most like one item."""
        return await self.service.similar(fields)


for middleware in (Timing, Guard, ApiPages):
    Fairsid.add_asgi_middleware(middleware)  # type: ignore[attr-defined]
