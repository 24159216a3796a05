"""An item that no event has trained borrows from the trained items that are most like it."""

import math

from torch import Tensor
from torch.nn.functional import embedding_bag

from fairsid.model.network import GenerativeModel

LIKENESS_TEMPERATURE = 0.15
# With more pairs than this, lenders are sought only among items whose IDs are close.
MAX_PAIRS = 2**26


def borrow_for_new_items(model: GenerativeModel, units: Tensor, count: int) -> None:
    """Their rows of `units` become a mean of their lenders', which is short where those differ."""
    vectors, trained = model.items.vectors, model.items.counts > 0
    new = ~trained & vectors.any(1)
    pairs = int(new.sum()) * int(trained.sum())
    if not (pairs and count):
        return
    for block in model.tree.order.chunk(math.ceil(pairs / MAX_PAIRS)):
        borrowers, lenders = block[new[block]], block[trained[block]]
        if len(borrowers) and len(lenders):
            cosines = vectors[borrowers] @ vectors[lenders].T
            likeness, nearest = cosines.topk(min(count, len(lenders)))
            shares = (likeness / LIKENESS_TEMPERATURE).softmax(1)
            units[borrowers] = embedding_bag(
                lenders[nearest], units, mode="sum", per_sample_weights=shares
            )
