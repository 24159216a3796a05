"""Where candidates come from. Each source applies the filters itself, so none comes up short.

A source gives at most so many keys for each request: admitted, and from that request alone.
"""

from collections.abc import Callable

from fairsid.components import load_components
from fairsid.ragged import Array
from fairsid.ranking.keyed import distinct
from fairsid.ranking.sources.search import Search

# As `module.function`, with the number of candidates.
_LISTED = {
    "learnt.generated": 100,
    "counted.cooccurrence": 70,
    "counted.repeat": 120,
    "counted.demand": 50,
    "learnt.text": 20,
    "learnt.new": 10,
    "counted.segment": 30,
}
_OTHERS = ("counted.popular", "learnt.by_id")  # Only a policy that names one uses it.
SOURCES: dict[str, Callable[[Search, int], Array]] = load_components(__name__, [*_LISTED, *_OTHERS])
DEPTHS = dict(zip(SOURCES, _LISTED.values(), strict=False))
FILLERS = ("demand", "repeat")  # They reach every item between them, so neither can be left out.
BASE_LENGTH = 50  # For a longer list, every source goes deeper.


def candidates(search: Search, k: int) -> Array:
    """Sorted keys, at least k for each request if so many are admitted."""
    depths = search.policy.sources
    stretch = max(1, k / BASE_LENGTH)
    counts = {name: round(depth * stretch) for name, depth in depths.items()}
    if not search.policy.by_id:  # That source fills its own lists.
        counts |= {name: max(k, BASE_LENGTH, counts.get(name, 0)) for name in FILLERS}
    return distinct(*[SOURCES[name](search, n) for name, n in counts.items()])
