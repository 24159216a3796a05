"""What requests are made of: ids, times and conditions, each with its limits."""

import re
from datetime import UTC, datetime
from numbers import Real
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    StrictBool,
    StrictInt,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from fairsid.errors import InputError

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

    @field_validator("where", "context", "user", "max_per", mode="before", check_fields=False)
    @classmethod
    def _few_entries(cls, given: Any) -> Any:
        return _few_names(given)


def parse[MessageT: Message](kind: type[MessageT], fields: object) -> MessageT:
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
