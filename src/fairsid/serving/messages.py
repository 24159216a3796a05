"""A request and its answer, the same in Python and over HTTP."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, field_validator
from pydantic_core import PydanticCustomError

MAX_K = 1000
MAX_IDS = 100_000
MAX_CONTEXTS = 32

Label = Annotated[str, Field(max_length=200)]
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
    context: dict[Label, Label | StrictBool | int] | None = Field(
        None,
        max_length=MAX_CONTEXTS,
        description="Where the list will be shown, by the impressions' columns: device, position.",
    )

    @field_validator("context")
    @classmethod
    def _names_and_position(cls, context: dict[str, Any] | None) -> dict[str, Any] | None:
        context = {
            re.sub(r"[\W_]+", "_", name.lower()).strip("_"): str(value)
            for name, value in (context or {}).items()
        }
        if "position" in context:
            if not re.fullmatch(r"[1-9][0-9]{0,6}", context["position"]):
                raise PydanticCustomError("position", "position is a whole number, counted from 1")
            context["position"] = int(context["position"])
        return context


class Item(BaseModel):
    item_id: str
    score: float = Field(description="Orders the list.")
    probability: float = Field(description="Calibrated. It depends on neither filters nor k.")
    probabilities: dict[str, float] = Field(description="By outcome. The first is `probability`.")


class Answer(BaseModel):
    items: list[Item]
    request_id: str
    model_version: int
    fallback: Literal["unknown_user", "no_history"] | None = Field(
        description="Why the list is recent best sellers, or null if it is personal."
    )
    unknown_items: list[str] = Field(description="Ids in the request that the catalogue lacks.")
    unknown_context: list[str] = Field(
        description="Names in `context` that the model does not use."
    )
