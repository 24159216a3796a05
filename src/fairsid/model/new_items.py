"""A cold item, which no event has trained, takes the embedding of its nearest trained ones."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from fairsid.tokenizer.tokenizer import CodedItems

NEIGHBOURS, LIKENESS_TEMPERATURE = 20, 0.15
# With more trained items than this, neighbours are sought only among those whose IDs are close.
MAX_SEARCHED, COLD_ITEMS_PER_CHUNK = 2**14, 2**10


def fill_cold_items(items: CodedItems, trained: Tensor, units: Tensor) -> None:
    """Their rows of `units` become their neighbours' mean, which is short where those differ."""
    vectors, prefixes = items.vectors, items.prefix_order()
    new, warm = (~trained & vectors.any(1)).nonzero()[:, 0], trained.nonzero()[:, 0]
    if not (len(new) and len(warm)):
        return
    blocks = warm[prefixes[warm].argsort(stable=True)].chunk(-(-len(warm) // MAX_SEARCHED))
    firsts = torch.stack([prefixes[block[0]] for block in blocks])
    block_of = torch.searchsorted(firsts[1:], prefixes[new], right=True)
    for number, block in enumerate(blocks):
        table = vectors[block].T
        for cold in new[block_of == number].split(COLD_ITEMS_PER_CHUNK):
            likeness, nearest = (vectors[cold] @ table).topk(min(NEIGHBOURS, len(block)))
            shares = (likeness / LIKENESS_TEMPERATURE).softmax(1)
            units[cold] = embedding_bag(
                block[nearest], units, mode="sum", per_sample_weights=shares
            )
