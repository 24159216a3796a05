"""An item that no event has trained borrows from the trained items that are most like it."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from fairsid.tokenizer.tokenizer import CodedItems

LENDERS, LIKENESS_TEMPERATURE = 20, 0.15
# With more trained items than this, lenders are sought only among those whose IDs are close.
MAX_LENDERS, BORROWERS_PER_CHUNK = 2**14, 2**10


def borrow_for_new_items(items: CodedItems, trained: Tensor, units: Tensor) -> None:
    """Their rows of `units` become a mean of their lenders', which is short where those differ."""
    vectors, prefixes = items.vectors, items.prefix_order()
    new, lenders = (~trained & vectors.any(1)).nonzero()[:, 0], trained.nonzero()[:, 0]
    if not (len(new) and len(lenders)):
        return
    blocks = lenders[prefixes[lenders].argsort(stable=True)].chunk(-(-len(lenders) // MAX_LENDERS))
    firsts = torch.stack([prefixes[block[0]] for block in blocks])
    block_of = torch.searchsorted(firsts[1:], prefixes[new], right=True)
    for number, block in enumerate(blocks):
        table = vectors[block].T
        for borrowers in new[block_of == number].split(BORROWERS_PER_CHUNK):
            likeness, nearest = (vectors[borrowers] @ table).topk(min(LENDERS, len(block)))
            shares = (likeness / LIKENESS_TEMPERATURE).softmax(1)
            units[borrowers] = embedding_bag(
                block[nearest], units, mode="sum", per_sample_weights=shares
            )
