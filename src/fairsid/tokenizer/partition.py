"""CRAB's solver: divide a token's children into pieces that are tight and equally popular."""

import numpy as np

from fairsid.ragged import Array

RESTARTS = 8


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
    starts = (random.permutation(len(means)) % pieces for _ in range(RESTARTS))
    found = [_descend(start, sums @ sums.T, sizes, shares, pieces) for start in starts]
    return min(found, key=lambda result: result[0])[1]


def _descend(
    piece: Array, gram: Array, sizes: Array, shares: Array, pieces: int
) -> tuple[float, Array]:
    """Move the best single child until no move helps.

    Up to a constant, a piece costs `share^2 - |sum of its children|^2 / size`.
    """
    children = np.arange(len(piece))
    while True:
        member = np.eye(pieces)[piece]
        overlap = gram @ member
        norm, size, share = (overlap * member).sum(0), sizes @ member, shares @ member
        cost = share**2 - norm / size
        # [children, pieces]: the piece's cost once the child has left it, or joined it.
        sign = 1 - 2 * member
        new_size = size + sign * sizes[:, None]
        new_norm = norm + 2 * sign * overlap + gram.diagonal()[:, None]
        new_cost = (share + sign * shares[:, None]) ** 2 - new_norm / np.maximum(new_size, 1)
        change = np.where(new_size > 0, new_cost - cost, np.inf)
        moves = np.where(member == 0, change + change[children, piece][:, None], np.inf)
        child, target = np.unravel_index(moves.argmin(), moves.shape)
        if moves[child, target] > -1e-12:
            return float(cost.sum()), piece
        piece[child] = target
