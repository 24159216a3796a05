"""Requests and their answers, the same in Python and over HTTP."""

import re
from datetime import UTC, datetime
from numbers import Real
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    FiniteFloat,
    StrictBool,
    StrictInt,
    Tag,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from fairsid.data.names import snake_case
from fairsid.errors import InputError

MAX_K = 1000
MAX_IDS, MAX_ID_LENGTH = 100_000, 1000
MAX_NAMES, MAX_LABEL = 32, 200
MAX_VALUES = 1000
SHOWN_PROBLEMS = 10
MAX_SECONDS = 10**11

Label = Annotated[str, Field(max_length=MAX_LABEL)]
Text = Annotated[str, Field(max_length=MAX_ID_LENGTH)]


def _as_text(given: Any) -> Any:
    """A data frame holds ids as numbers."""
    is_number = not isinstance(given, str | bool) and isinstance(given, Real)
    return str(given) if is_number else given


def _few_names(given: Any) -> Any:
    """Checked before any entry is, since each entry's error would be held and quoted."""
    if isinstance(given, dict) and len(given) > MAX_NAMES:
        raise PydanticCustomError("too_long", "it may have {most} names", {"most": MAX_NAMES})
    if isinstance(given, dict) and any(len(str(name)) > MAX_LABEL for name in given):
        raise PydanticCustomError(
            "too_long", "a name may have {most} characters", {"most": MAX_LABEL}
        )
    return given


Id = Annotated[Text, BeforeValidator(_as_text, json_schema_input_type=Text | int)]
Ids = Annotated[list[Id], Field(max_length=MAX_IDS, fail_fast=True)]
Value = StrictBool | StrictInt | FiniteFloat | Text


def _seconds(given: Any) -> Any:
    if isinstance(given, str) and not re.fullmatch(r"-?\d+(\.\d*)?", given):
        try:
            given = datetime.fromisoformat(given)
        except ValueError:
            raise PydanticCustomError("time", "a time is Unix seconds or ISO 8601") from None
    if isinstance(given, datetime):
        return given.replace(tzinfo=given.tzinfo or UTC).timestamp()
    if isinstance(given, bool):
        raise PydanticCustomError("time", "a time is Unix seconds or ISO 8601")
    return given


def _not_milliseconds(seconds: float) -> float:
    if abs(seconds) > MAX_SECONDS:
        raise PydanticCustomError("time", "a number is read as Unix seconds, and this is too large")
    return seconds


Time = Annotated[
    FiniteFloat,
    AfterValidator(_not_milliseconds),
    BeforeValidator(_seconds, json_schema_input_type=float | datetime),
]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, given: Any) -> Any:
        return _few_names(given)

    @field_validator("where", "context", "user", mode="before", check_fields=False)
    @classmethod
    def _few_entries(cls, given: Any) -> Any:
        return _few_names(given)


MessageT = TypeVar("MessageT", bound=Message)


def parse(kind: type[MessageT], fields: object) -> MessageT:
    """An error names each field at fault, and quotes no value."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        problems = error.errors(include_input=False, include_url=False)[:SHOWN_PROBLEMS]
        lines = (
            f"{'.'.join(map(str, problem['loc'])) or 'body'}: {problem['msg']}"
            for problem in problems
        )
        raise InputError("\n".join(lines)) from None


class Range(Message):
    """Both ends count as inside."""

    min: Value | None = None
    max: Value | None = None

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if self.min is None and self.max is None:
            raise PydanticCustomError("range", "a range needs min, max or both")
        return self


Condition = Value | Annotated[list[Value], Field(max_length=MAX_VALUES, fail_fast=True)] | Range


class Filtered(Message):
    k: int = Field(10, ge=1, le=MAX_K, description="How many items to return.")
    exclude: Ids | None = Field(None, description="Items to leave out.")
    allow: Ids | None = Field(None, description="If given, the only items to choose from.")
    where: dict[Label, Condition] | None = Field(
        None,
        max_length=MAX_NAMES,
        description="By catalogue column: a value, a list of values, or a range. All must hold.",
    )
    titles: bool = Field(False, description="Add each item's title.")


class ListRequest(Filtered):
    """All of a request but whom it is for."""

    exclude_seen: bool | None = Field(
        None, description="Leave out the history's items. By default, as the model was tuned."
    )
    now: Time | None = Field(
        None,
        description="When the list is wanted: Unix seconds or ISO 8601. By default, the clock.",
    )
    context: dict[Label, Label | StrictBool | int] | None = Field(
        None,
        max_length=MAX_NAMES,
        description="Where the list will be shown, by the impressions' columns: device, position.",
    )

    @field_validator("context")
    @classmethod
    def _names_and_position(cls, context: dict[str, Any] | None) -> dict[str, Any] | None:
        context = {snake_case(name): str(value) for name, value in (context or {}).items()}
        if "position" in context:
            if not re.fullmatch(r"[1-9][0-9]{0,6}", context["position"]):
                raise PydanticCustomError("position", "position is a whole number, counted from 1")
            context["position"] = int(context["position"])
        return context


class Event(Message):
    item_id: Id
    timestamp: Time | None = Field(None, description="Unix seconds, or ISO 8601. No zone is UTC.")
    event: Label | None = Field(None, description="Its type, as the log names it.")


# So that an error is about the form that was meant.
Entry = Annotated[
    Annotated[Id, Tag("id")] | Annotated[Event, Tag("event")],
    Discriminator(lambda entry: "event" if isinstance(entry, dict | Event) else "id"),
]


class Request(ListRequest):
    model_config = ConfigDict(json_schema_extra={"example": {"k": 3, "titles": True}})

    user_id: Id | None = Field(None, description="A user whose history is in the snapshot.")
    history: Annotated[list[Entry], Field(max_length=MAX_IDS, fail_fast=True)] | None = Field(
        None, description="Ids or events, oldest first, after any stored ones."
    )
    user: dict[Label, Value | None] | None = Field(
        None, max_length=MAX_NAMES, description="Attributes, as in the users file."
    )

    @property
    def history_ids(self) -> list[str]:
        return [entry if isinstance(entry, str) else entry.item_id for entry in self.history or ()]


class Named(Message):
    id: Id


def checked_id(given: object) -> str:
    return parse(Named, {"id": given}).id


class SimilarRequest(Filtered):
    model_config = ConfigDict(json_schema_extra={"example": {"item_id": "P0001", "k": 3}})

    item_id: Id = Field(description="The item of the product page. It is never in the list.")


class ScoredItem(BaseModel):
    item_id: str
    score: float = Field(description="Orders the list.")
    title: str | None = Field(description="If `titles` was asked for, and the item has one.")


class Item(ScoredItem):
    probability: float = Field(description="Calibrated. It depends on neither filters nor k.")
    probabilities: dict[str, float] = Field(description="By outcome. The first is `probability`.")


ItemT = TypeVar("ItemT", bound=ScoredItem)


class List(BaseModel, Generic[ItemT]):
    items: list[ItemT]
    request_id: str
    model_version: int
    fallback: Literal["unknown_user", "unknown_items", "no_history"] | None = Field(
        description="Why the list rests on no history, or null if it does."
    )
    unknown_items: list[str] = Field(description="Ids in the request that the catalogue lacks.")


class SimilarAnswer(List[ScoredItem]):
    pass


class Answer(List[Item]):
    unknown_context: list[str] = Field(
        description="Names in `context` that the model does not use."
    )
    unknown_attributes: list[str] = Field(description="Names in `user` that the users file lacks.")
    unknown_events: list[str] = Field(
        description="Types in `history` that the log does not count, and so no part of it."
    )
    now: float = Field(description="In Unix seconds. Send it back to get the same list.")
