"""A request and its answer, the same in Python and over HTTP."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_K = 1000
MAX_IDS = 100_000

Ids = Annotated[list[str], Field(max_length=MAX_IDS)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user_id: str | None = Field(None, description="A user whose history is in the snapshot.")
    history: Ids | None = Field(None, description="Items, oldest first, after any stored ones.")
    k: int = Field(10, ge=1, le=MAX_K, description="How many items to return.")
    exclude: Ids | None = Field(None, description="Items to leave out.")
    allow: Ids | None = Field(None, description="If given, the only items to choose from.")
    exclude_seen: bool | None = Field(
        None, description="Leave out the history's items. By default, as the model was tuned."
    )


class Item(BaseModel):
    item_id: str
    score: float = Field(description="Orders the list.")
    probability: float = Field(description="Calibrated. It depends on neither filters nor k.")


class Answer(BaseModel):
    items: list[Item]
    request_id: str
    model_version: int
    fallback: Literal["unknown_user", "no_history"] | None = Field(
        description="Why the list is recent best sellers, or null if it is personal."
    )
    unknown_items: list[str] = Field(description="Ids in the request that the catalogue lacks.")
