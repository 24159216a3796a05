"""Requests and their answers, the same in Python and over HTTP."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    FiniteFloat,
    StrictBool,
    Tag,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import PydanticCustomError, PydanticKnownError

from fairsid.data.names import snake_case
from fairsid.ranking.pages.reason_names import Reason
from fairsid.recommend.fields import (
    MAX_IDS,
    MAX_NAMES,
    Condition,
    Id,
    Ids,
    Label,
    Message,
    Time,
    Value,
    parse,
)

MAX_K = MAX_OFFSET = MAX_BASKET = MAX_RERANKED = 1000
MAX_CAPS, MAX_BOOSTS, MAX_FACTOR = 4, 16, 1000
MAX_AUDIENCE = 10**8

Conditions = Annotated[dict[Label, Condition], Field(max_length=MAX_NAMES)]
Count = Annotated[int, Field(ge=1, le=MAX_K)]


class Filtered(Message):
    k: int = Field(10, ge=1, le=MAX_K, description="How many items to return.")
    exclude: Ids | None = Field(None, description="Items to leave out.")
    allow: Ids | None = Field(None, description="If given, the only items to choose from.")
    where: Conditions | None = Field(
        None,
        description="By catalogue column: a value, a list of values, or a range. All must hold.",
    )
    titles: bool = Field(False, description="Add each item's title.")


class Boost(Message):
    where: Conditions = Field(description="The items that it is for, as in a request's `where`.")
    factor: FiniteFloat = Field(
        gt=0, le=MAX_FACTOR, description="It multiplies their probabilities. Below 1, it buries."
    )


class Row(Filtered):
    """What a page asks for, whoever sees it. A named row of params.yaml holds these fields."""

    exclude_seen: bool | None = Field(
        None, description="Leave out the history's items. By default, as the model was tuned."
    )
    only_seen: bool = Field(False, description="Only the history's items: buy it again.")
    max_seen: int | None = Field(
        None, ge=0, le=MAX_K, description="At most so many of the history's items."
    )
    max_per: dict[Label, Count] | None = Field(
        None, max_length=MAX_CAPS, description="By column, the most items that share a value."
    )
    variety: FiniteFloat = Field(
        0, ge=0, le=1, description="How strongly near-identical items are kept apart."
    )
    boost: list[Boost] | None = Field(None, max_length=MAX_BOOSTS, fail_fast=True)
    value: Label | None = Field(
        None, description="A column of numbers. The order is by probability times it."
    )
    offset: int = Field(0, ge=0, le=MAX_OFFSET, description="Skip so many, for the next page.")
    explain: bool = Field(False, description="Give each item a reason.")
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

    @field_validator("boost")
    @classmethod
    def _few_columns(cls, boosts: list[Boost] | None) -> list[Boost] | None:
        if sum(len(boost.where) for boost in boosts or ()) > MAX_NAMES:
            raise PydanticCustomError(
                "too_long", "they may name {most} columns in all", {"most": MAX_NAMES}
            )
        return boosts

    @model_validator(mode="after")
    def _agrees_on_seen_items(self) -> Self:
        if self.only_seen and self.exclude_seen:
            raise PydanticCustomError("seen", "only_seen and exclude_seen leave no item")
        return self


class ListRequest(Row):
    """All of a request but whom it is for."""

    row: Label | None = Field(
        None, description="A named row of params.yaml, which gives the fields that are left out."
    )
    basket: Annotated[list[Id], Field(max_length=MAX_BASKET, fail_fast=True)] | None = Field(
        None, description="Items in the cart or on the page. The list is what goes with them."
    )
    now: Time | None = Field(
        None,
        description="When the list is wanted: Unix seconds or ISO 8601. By default, the clock.",
    )
    # The names of those that a row's caller gave. A field, since BentoML passes on nothing else.
    given: SkipJsonSchema[frozenset[str] | None] = Field(None, exclude=True)

    @field_validator("given", mode="before")
    @classmethod
    def _is_no_input(cls, _: object) -> None:
        raise PydanticKnownError("extra_forbidden")

    @model_validator(mode="after")
    def _note_what_was_given(self) -> Self:
        if self.row is not None and self.given is None:
            self.given = frozenset(self.model_fields_set)
        return self


class Event(Message):
    item_id: Id
    timestamp: Time | None = Field(None, description="Unix seconds, or ISO 8601. No zone is UTC.")
    event: Label | None = Field(None, description="Its type, as the log names it.")


# So that an error is about the form that was meant.
Entry = Annotated[
    Annotated[Id, Tag("id")] | Annotated[Event, Tag("event")],
    Discriminator(lambda entry: "event" if isinstance(entry, dict | Event) else "id"),
]


class Visit(Message):
    user_id: Id | None = Field(None, description="A user with stored or posted events.")
    session_id: Id | None = Field(None, description="It stands in for a user_id that is absent.")

    @model_validator(mode="after")
    def _a_session_is_a_user(self) -> Self:
        if not self.user_id and self.session_id:
            self.user_id = self.session_id
        return self


class Request(ListRequest, Visit):
    model_config = ConfigDict(json_schema_extra={"example": {"k": 3, "titles": True}})

    history: Annotated[list[Entry], Field(max_length=MAX_IDS, fail_fast=True)] | None = Field(
        None, description="Ids or events, oldest first, after any stored ones."
    )
    user: dict[Label, Value | None] | None = Field(
        None, max_length=MAX_NAMES, description="Attributes, as in the users file."
    )

    @property
    def history_ids(self) -> list[str]:
        return [entry if isinstance(entry, str) else entry.item_id for entry in self.history or ()]


class RerankRequest(Request):
    model_config = ConfigDict(json_schema_extra={"example": {"items": ["P0001", "P0002"]}})

    items: list[Id] = Field(
        max_length=MAX_RERANKED, fail_fast=True, description="A category's or a search's items."
    )
    k: int = Field(MAX_K, ge=1, le=MAX_K, description="By default, all come back.")


class AudienceRequest(Message):
    item_id: Id
    n: int = Field(1000, ge=1, le=MAX_AUDIENCE, description="How many users to return.")
    exclude_seen: bool | None = Field(None, description="Leave out those who have chosen it.")
    now: Time | None = None


class Named(Message):
    id: Id


def checked_id(given: object) -> str:
    return parse(Named, {"id": given}).id


class SimilarRequest(Filtered, Visit):
    model_config = ConfigDict(json_schema_extra={"example": {"item_id": "P0001", "k": 3}})

    item_id: Id = Field(description="The item of the product page. It is never in the list.")


class ScoredItem(BaseModel):
    item_id: str
    score: float = Field(description="Orders the list.")
    title: str | None = Field(description="If `titles` was asked for, and the item has one.")


class Because(BaseModel):
    reason: Reason
    item_ids: list[str] = Field(description="Of the history or the basket, the weightiest first.")


class Item(ScoredItem):
    probability: float = Field(description="Calibrated. It depends on neither filters nor k.")
    probabilities: dict[str, float] = Field(description="By outcome. The first is `probability`.")
    because: Because | None = Field(None, description="If `explain` was asked for.")


class UnrankedItem(BaseModel):
    """One that the catalogue lacks, or that is hidden."""

    item_id: str
    score: None = None
    title: None = None
    probability: None = None
    probabilities: dict[str, float] = {}
    because: None = None


class List[ItemT](BaseModel):
    items: list[ItemT]
    request_id: str
    model_version: int
    arm: str | None = Field(None, description="The user's, in an A/B test.")
    fallback: Literal["unknown_user", "unknown_items", "no_history"] | None = Field(
        description="Why the list rests on no history, or null if it does."
    )
    unknown_items: list[str] = Field(description="Ids in the request that the catalogue lacks.")


class SimilarAnswer(List[ScoredItem]):
    pass


class UserList[ItemT](List[ItemT]):
    unknown_context: list[str] = Field(
        description="Names in `context` that the model does not use."
    )
    unknown_attributes: list[str] = Field(description="Names in `user` that the users file lacks.")
    unknown_events: list[str] = Field(
        description="Types in `history` that the log does not count, and so no part of it."
    )
    now: float = Field(description="In Unix seconds. Send it back to get the same list.")


class Answer(UserList[Item]):
    pass


class RerankAnswer(UserList[Item | UnrankedItem]):
    pass
