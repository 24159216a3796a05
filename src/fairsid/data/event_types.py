"""Event types: how strong a sign of interest each is, and which of them to predict."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from fairsid.errors import InputError

# From the weakest. Any other type, such as a view or a click, is weaker still.
_STRENGTHS = (
    "fav|like|wish|save|share|bookmark|follow",
    "cart|basket|bag$|checkout|^productadded$",
    "purchase|buy|bought|order|transaction|paid|^sale$|^sold$|subscri|conversion|^book(ed|ing)?$",
)
STRONG, VIEW = "|".join(_STRENGTHS), "(page)?view.*|.*viewed"
_THING = "(item|order|product|cart)"
_OF = f"({_THING}|purchase|basket|wishlist)?(%s)(e|s|ed|al|ped|den|l?ed|l?ation)?"
_OF += f"({_THING}|from.*|by.*|issued|request(ed)?|approved|completed)?"
# These types are no events. A dislike bars its item, and what was undone has been seen.
DISLIKED = _OF % "dislik|hid|thumbsdown|downvot|notinterested"
UNDONE = _OF % "return|refund|chargeback|cancel|remov|delet|unlik|unfavou?rit|unsav|skip"
_ONLY_SHOWN = ".*(impress(ion)?s?|shown|displayed)|" + _OF % "impression|shown|exposed|exposure"
_ONLY_SHOWN += f"|view({_THING}list|promotion|searchresults)"
_ONLY_SHOWN += f"|({_THING}list|promotion)(viewed|filtered)"
FAILED = "fail(ed|ure)?|void(ed)?|declined|rejected"
NO_EVENT = f"{DISLIKED}|{UNDONE}|{_ONLY_SHOWN}|(order|purchase|payment|checkout)?({FAILED})"
MIN_OBJECTIVE_EVENTS = 5000
MAX_TYPES = 100


def type_name(written: str) -> str:
    """Add To Cart and add_to_cart are one type."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", written).lower())


def strength(name: str) -> int:
    if re.fullmatch(VIEW, name):  # view_cart is no addition to it.
        return 0
    return max((n for n, words in enumerate(_STRENGTHS, 1) if re.search(words, name)), default=0)


def choose_objective(counts: Mapping[str, int], named: Iterable[str]) -> list[str]:
    """The types to predict, or none for every event. counts: events by type."""
    if wanted := sorted(set(map(type_name, named))):
        if absent := [name for name in wanted if name not in counts]:
            found = f"Its types are {', '.join(counts)}." if counts else "It has no event types."
            raise InputError(f'objective names "{absent[0]}", which the log lacks. {found}')
        return wanted
    for least in range(len(_STRENGTHS), 0, -1):
        strong = sorted(name for name in counts if strength(name) >= least)
        if sum(counts[name] for name in strong) >= MIN_OBJECTIVE_EVENTS:
            return strong
    return []
