"""Sources that search vectors: the generator's, and the items' own."""

from fairsid.model.beam import beam_search, closed_children
from fairsid.model.head import TEMPERATURE
from fairsid.ragged import Array
from fairsid.ranking.keyed import keys_of
from fairsid.ranking.sources.search import Search


def generated(search: Search, count: int) -> Array:
    """The generative model's choice."""
    generator, mask, profiles = search.state.generator, search.mask, search.profiles

    def beam() -> Array:
        closed = None
        if mask:
            holds = mask.allowed
            closed = mask.cached(
                generator, "closed", lambda: closed_children(generator, generator.tensor(holds))
            )
        found = beam_search(
            generator, profiles.states, max(count, search.policy.beam_width), closed
        )
        return keys_of(*(tensor.cpu().numpy() for tensor in found))

    return search.nearest(search.state.trained_items, [profiles.dense], count, beam)


def text(search: Search, count: int) -> Array:
    """Items whose vectors are like those of the last items."""
    index = search.state.items_with_events
    return search.nearest(
        index, [search.profiles.text], count, lambda: search.around_the_last_items(index)
    )


def new(search: Search, count: int) -> Array:
    """The same among items with no event, which nothing else would reach."""
    index, profiles = search.state.items_without_events, search.profiles
    queries = [profiles.dense * TEMPERATURE, profiles.text]
    return search.nearest(index, queries, count, lambda: search.around_the_last_items(index))
