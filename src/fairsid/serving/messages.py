"""The body of each endpoint, and of its answer."""

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic_core import PydanticCustomError

from fairsid.recommend.messages import Answer, Message, Request, SimilarAnswer, SimilarRequest

__all__ = ["Answer", "Answers", "Request", "Requests", "SimilarAnswer", "SimilarRequest"]
MAX_REQUESTS, MAX_BATCH_ITEMS = 256, 10_000


class Requests(Message):
    model_config = ConfigDict(json_schema_extra={"example": {"requests": [{"k": 3}, {"k": 1}]}})

    requests: list[Request] = Field(max_length=MAX_REQUESTS, fail_fast=True)

    @field_validator("requests")
    @classmethod
    def _few_enough_items(cls, requests: list[Request]) -> list[Request]:
        if sum(request.k for request in requests) > MAX_BATCH_ITEMS:
            raise PydanticCustomError(
                "k", "their k may add up to {most}", {"most": MAX_BATCH_ITEMS}
            )
        return requests


class Answers(BaseModel):
    answers: list[Answer] = Field(description="In the order of the requests, all by one version.")
