"""CRAB's solver: divide a token's children into pieces that are tight and equally popular."""

import numpy as np

from fairsid.ragged import Array

RESTARTS, CHILDREN_FOR_ONE_START = 8, 2400  # Many children leave little to luck.
CHILDREN_PER_MOVE = 32


def partition(
    means: Array, sizes: Array, popularity: Array, pieces: int, balance: float, seed: int
) -> Array:
    """[children] the piece of each child. No piece is empty.

    Minimises `spread + balance * imbalance` by local search. Spread is the size-weighted squared
    distance to the piece's centre, over that of one piece. Imbalance is the squared deviation of
    the pieces' popularity, over that of one piece taking all.

    means: [children, latent] mean residual. sizes: [children] items. popularity: [children] events.
    """
    centred = means - np.average(means, axis=0, weights=sizes)
    spread = (sizes * np.square(centred).sum(1)).sum()
    sums = sizes[:, None] * centred / np.sqrt(spread + 1e-12)
    shares = popularity / max(popularity.sum(), 1e-12) * np.sqrt(balance / (1 - 1 / pieces))

    random = np.random.default_rng(seed)
    restarts = int(np.clip(CHILDREN_FOR_ONE_START // len(means), 1, RESTARTS))
    starts = (random.permutation(len(means)) % pieces for _ in range(restarts))
    found = [_descend(start, sums, sizes, shares, pieces) for start in starts]
    return min(found, key=lambda result: result[0])[1]


def _descend(
    piece: Array, sums: Array, sizes: Array, shares: Array, pieces: int
) -> tuple[float, Array]:
    """Move the best children, as many at a time as still helps, until no single move helps.

    Up to a constant, a piece costs `share^2 - |sum of its children|^2 / size`.
    """
    children, own = np.arange(len(piece)), np.square(sums).sum(1)
    movers = children[:0]
    at_once, best = len(piece) // CHILDREN_PER_MOVE, (np.inf, piece)
    while True:
        member = np.eye(pieces)[piece]
        overlap = sums @ (sums.T @ member)
        norm, size, share = (overlap * member).sum(0), sizes @ member, shares @ member
        cost = share**2 - norm / np.maximum(size, 1e-12)
        if len(movers) > 1 and not (size.all() and cost.sum() < best[0]):
            at_once, piece, best, movers = len(movers) // 2, best[1], (np.inf, best[1]), movers[:0]
            continue
        best = float(cost.sum()), piece
        # [children, pieces]: the piece's cost once the child has left it, or joined it.
        sign = 1 - 2 * member
        new_size = size + sign * sizes[:, None]
        new_norm = norm + 2 * sign * overlap + own[:, None]
        new_cost = (share + sign * shares[:, None]) ** 2 - new_norm / np.maximum(new_size, 1)
        change = np.where(new_size > 0, new_cost - cost, np.inf)
        moves = np.where(member == 0, change + change[children, piece][:, None], np.inf)
        gains = moves.min(1)
        movers = gains.argpartition(max(1, at_once) - 1)[: max(1, at_once)]
        if not len(movers := movers[gains[movers] < -1e-12]):
            return best
        piece, at_once = (
            piece.copy(),
            min(at_once + at_once // 2 + 1, len(piece) // CHILDREN_PER_MOVE),
        )
        piece[movers] = moves[movers].argmin(1)
