"""Names and words, spelt alike when files are read and when requests are answered."""

import re
import unicodedata

RECBOLE_TYPE = r":(token|float)(_seq)?$"
# After a catalogue column's name, it names the column that holds each cell's values as a list.
AS_LIST = "[]"
YES, NO = ("true", "t", "yes", "y"), ("false", "f", "no", "n")
TRUTH = dict.fromkeys(YES, True) | dict.fromkeys(NO, False)


def snake_case(name: str) -> str:
    bare = re.sub(rf"{RECBOLE_TYPE}| \(\d+\)$", "", name.strip())
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", bare).casefold()).strip("_")


def fold(name: str) -> str:
    """Drop what spellings of one name differ by: case, punctuation, RecBole's :type."""
    return snake_case(name).replace("_", "")
