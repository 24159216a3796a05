"""The reasons that an answer can give. Its schema is built without loading a model's code."""

from typing import Literal

Reason = Literal[
    "chosen_before",
    "goes_with_basket",
    "chosen_together",
    "similar",
    "same_category",
    "taste",
    "popular_with_similar_users",
    "popular",
    "new",
    "boosted",
    "long_tail",
    "available",
]
