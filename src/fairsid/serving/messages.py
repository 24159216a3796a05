"""The body of each endpoint, and of its answer."""

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic_core import PydanticCustomError

from fairsid.recommend.fields import Id, Label, Message
from fairsid.recommend.messages import (
    Answer,
    Request,
    RerankAnswer,
    RerankRequest,
    SimilarAnswer,
    SimilarRequest,
)

__all__ = [
    "Answer",
    "Answers",
    "BrowseAnswer",
    "BrowseRequest",
    "Request",
    "Requests",
    "RerankAnswer",
    "RerankRequest",
    "SimilarAnswer",
    "SimilarRequest",
]
MAX_REQUESTS, MAX_BATCH_ITEMS, MAX_TITLES = 256, 10_000, 3000


class Requests(Message):
    model_config = ConfigDict(json_schema_extra={"example": {"requests": [{"k": 3}, {"k": 1}]}})

    requests: list[Request] = Field(max_length=MAX_REQUESTS, fail_fast=True)

    @field_validator("requests")
    @classmethod
    def _few_enough_items(cls, requests: list[Request]) -> list[Request]:
        if sum(request.offset + request.k for request in requests) > MAX_BATCH_ITEMS:
            raise PydanticCustomError(
                "k", "their k and offset may add up to {most}", {"most": MAX_BATCH_ITEMS}
            )
        return requests


class Answers(BaseModel):
    answers: list[Answer] = Field(description="In the order of the requests, all by one version.")


class BrowseRequest(Message):
    model_config = ConfigDict(json_schema_extra={"example": {"search": "tent"}})

    search: Label | None = Field(None, description="Words of a title, or an id.")
    user_id: Id | None = None
    item_ids: list[Id] = Field([], max_length=MAX_TITLES, fail_fast=True)


class BrowseAnswer(BaseModel):
    rows: list[str] = Field(description="The named rows.")
    user_ids: list[str] = Field(description="A few stored users, to try.")
    item_ids: list[str] = Field(description="A few that the search found, or else best sellers.")
    history: list[str] = Field(description="The user's last few items, the newest first.")
    titles: dict[str, str | None] = Field(description="Of all these items, and of the request's.")
