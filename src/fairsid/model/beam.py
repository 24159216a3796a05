"""Batched beam search over the trie, with no loop over requests or beams."""

import numpy as np

from fairsid.compiled.selection import highest_of_each
from fairsid.model.generator import Generator, Level
from fairsid.model.prefixes import Prefixes
from fairsid.ragged import Array, Ragged

# Above the last level a third of the width is enough, and each node there costs a softmax.
MIN_UPPER = 32
Pairs = tuple[Array, Array]


def open_nodes(generator: Generator, admitted: Array) -> list[Array]:
    """By level, [nodes] whether it holds an admitted item. admitted: [items]."""
    held = admitted[generator.trained]
    return [np.bincount(level.node_of, held) > 0 for level in generator.levels]


def beam_search(
    generator: Generator,
    start: Prefixes,
    width: int,
    is_open: list[Array] | None = None,
    barred: Pairs | None = None,
) -> tuple[Array, Array, Array]:
    """Each item under a request's `width` likeliest IDs.

    barred: distinct requests and trained items. A prefix with no other item takes no beam.
    Returns its request, its place among the trained items, and the ID's log-probability.
    """
    found = (
        _search(generator, *group, width, is_open, barred)
        for group in generator.groups(start, width)
    )
    rows, members, log_probs = map(np.concatenate, zip(*found, strict=True))
    return rows, members, log_probs


def _search(
    generator: Generator,
    first: int,
    prefixes: Prefixes,
    width: int,
    is_open: list[Array] | None,
    barred: Pairs | None,
) -> tuple[Array, Array, Array]:
    levels, rows = generator.levels, np.arange(len(prefixes))[:, None]
    log_probs, nodes = np.zeros(rows.shape, "f"), np.zeros_like(rows)
    for depth, level in enumerate(levels):
        step = generator.token_log_probs(prefixes, depth, nodes)
        step += log_probs[..., None]
        if is_open:
            step[~is_open[depth][level.children[nodes]]] = -np.inf
        if barred:
            _bar(step, nodes, level, barred[0] - first, barred[1])
        wanted = width
        if level is not levels[-1]:
            # Where most nodes have one child, a narrower beam could never widen again.
            spread = len(levels[-1].size) / len(level.size)
            wanted = max(min(width, MIN_UPPER), int(width / min(3, spread)))
        kept = highest_of_each(step.reshape(len(rows), -1), min(wanted, len(level.size)))
        beams, tokens = np.divmod(kept, step.shape[-1])
        log_probs = step[rows, beams, tokens]
        nodes = np.maximum(level.children[nodes[rows, beams], tokens], 0)
        if level is not levels[-1]:
            prefixes = prefixes.extend(beams, depth, tokens)
    alive = (log_probs > -np.inf).nonzero()
    starts, sizes = levels[-1].start[nodes[alive]], levels[-1].size[nodes[alive]]
    beam, members = Ragged(generator.order, starts, starts + sizes).pairs()
    return first + alive[0][beam], members, log_probs[alive][beam]


def _bar(step: Array, parents: Array, level: Level, rows: Array, members: Array) -> None:
    """step: [requests, beams, tokens]. parents: [requests, beams]."""
    own = (rows >= 0) & (rows < len(step))
    keys, counts = np.unique(
        (rows * len(level.size) + level.node_of[members])[own], return_counts=True
    )
    rows, nodes = np.divmod(keys[counts == level.size[keys % len(level.size)]], len(level.size))
    which, beams = (parents[rows] == level.parent[nodes, None]).nonzero()
    step[rows[which], beams, level.token[nodes[which]]] = -np.inf
