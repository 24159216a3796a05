"""The body of each endpoint, and of its answer."""

import time
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, field_validator, model_validator
from pydantic_core import PydanticCustomError

from fairsid.id_index import as_read
from fairsid.recommend.fields import Id, Label, Message
from fairsid.recommend.messages import (
    Answer,
    Event,
    Request,
    RerankAnswer,
    RerankRequest,
    SimilarAnswer,
    SimilarRequest,
    Visit,
)

__all__ = [
    "Accepted",
    "Answer",
    "Answers",
    "BrowseAnswer",
    "BrowseRequest",
    "PostedEvents",
    "Request",
    "Requests",
    "RerankAnswer",
    "RerankRequest",
    "SimilarAnswer",
    "SimilarRequest",
]
MAX_REQUESTS, MAX_BATCH_ITEMS, MAX_TITLES = 256, 10_000, 3000
MAX_EVENTS, MAX_EVENT_ID, MAX_MINUTES_AHEAD = 1000, 200, 10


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


class PostedEvent(Event, Visit):
    quantity: FiniteFloat | None = Field(None, gt=0, le=1e9)
    price: FiniteFloat | None = Field(
        None, ge=0, le=1e12, description="Of one, for revenue. By default, the catalogue's."
    )

    @field_validator("user_id", "session_id", "item_id")
    @classmethod
    def _is_an_id(cls, given: str | None) -> str | None:
        if given and (len(given) > MAX_EVENT_ID or min(given) < " "):
            reason = "an id has up to {most} characters, and no control character"
            raise PydanticCustomError("id", reason, {"most": MAX_EVENT_ID})
        return given

    @field_validator("timestamp")
    @classmethod
    def _has_happened(cls, seconds: float | None) -> float | None:
        if seconds is not None and not 0 <= seconds <= time.time() + 60 * MAX_MINUTES_AHEAD:
            reason = "it is before 1970, or over {most} minutes ahead. Does it lack its zone?"
            raise PydanticCustomError("time", reason, {"most": MAX_MINUTES_AHEAD})
        return seconds

    @model_validator(mode="after")
    def _names_both(self) -> Self:
        if not (as_read(self.user_id or self.session_id or "") and as_read(self.item_id)):
            raise PydanticCustomError("id", "it needs an item_id, and a user_id or a session_id")
        return self


class PostedEvents(Message):
    model_config = ConfigDict(
        json_schema_extra={"example": {"events": [{"user_id": "visitor-1", "item_id": "P0001"}]}}
    )

    events: list[PostedEvent] = Field(max_length=MAX_EVENTS, fail_fast=True)


class Accepted(BaseModel):
    accepted: int = Field(description="All of them. One that was sent before is stored once.")
    unknown_items: list[str] = Field(description="These count once the catalogue has them.")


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
