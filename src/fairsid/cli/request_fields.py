"""From a command's words to a request's fields."""

import json
import re
from typing import Any

from fairsid.errors import InputError


def id_or_record(text: str, option: str) -> Any:
    """No id starts as a JSON record does: reading a log refuses those."""
    try:
        return json.loads(text) if re.match(r'\{\s*"', text) else text
    except ValueError as error:
        raise InputError(f"{option} {text} is not JSON: {error}") from None


def pairs(words: list[str] | None, form: str) -> dict[str, str]:
    if any("=" not in word for word in words or ()):
        raise InputError(f"Write it as {form}.")
    return dict(word.split("=", 1) for word in words or ())


def conditions(words: list[str] | None, option: str = "--where") -> dict[str, Any]:
    where: dict[str, Any] = {}
    for condition in words or ():
        if not (parts := re.fullmatch(r"\s*([^<>=!]+?)\s*(>=|<=|=)\s*(.*)", condition)):
            raise InputError(f'{option} "{condition}": write COLUMN=VALUE, with =, >= or <=.')
        column, sign, value = parts.groups()
        so_far = where.setdefault(column, [] if sign == "=" else {})
        if isinstance(so_far, list) != (sign == "="):
            raise InputError(f'{option} gives "{column}" both values and a range. Choose one.')
        if sign == "=":
            so_far.append(value)
        else:
            so_far["min" if sign == ">=" else "max"] = value
    return where


def boost_of(word: str) -> Any:
    if not isinstance(record := id_or_record(word, "--boost"), str):
        return record
    if not (parts := re.fullmatch(r"\s*([\d.]+)\s*:(.*)", word)):
        raise InputError(f'--boost "{word}": write FACTOR:CONDITION, such as 1.5:brand=Eskel.')
    return {"factor": parts[1], "where": conditions([parts[2]], "--boost")}


def given(**fields: Any) -> dict[str, Any]:
    """Without the options that were left out, so that a named row can fill them."""
    return {name: value for name, value in fields.items() if value not in (None, [], {})}
