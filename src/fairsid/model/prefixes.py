"""IDs that have been begun, in a form that the beam can use with either kind of model."""

from collections.abc import Callable
from typing import Protocol

from fairsid.ragged import Array, Ragged


class Prefixes(Protocol):
    """Equally many for each request, all of one length. At first each has the empty one."""

    def __len__(self) -> int:
        """The number of requests."""

    def dense_queries(self) -> Array:
        """[requests, width], of the empty prefixes. A product with an item's unit is its logit."""

    def logits(self, depth: int) -> Array:
        """[requests, prefixes, tokens] of the next token, each a cosine over the temperature."""

    def extend(self, shorter: Array, depth: int, tokens: Array) -> "Prefixes":
        """shorter, tokens: [requests, longer] which prefix goes on, and with what."""

    def of_requests(self, rows: slice) -> "Prefixes": ...


Reader = Callable[[Ragged], Prefixes]  # From histories to each one's empty prefix.
