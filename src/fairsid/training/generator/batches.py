"""Training sequences, packed end to end into batches of one size."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from fairsid.data.events import Events
from fairsid.ragged import Ragged

# In a basket, about this many events predict a mate. The others predict the next basket, as
# service does.
BASKET_MATES = 4


@dataclass(frozen=True)
class Batch:
    """It stays on the CPU, where a step is planned, so that no step waits for a GPU."""

    inputs: Tensor  # [length] items
    positions: Tensor  # [length] from 0 in each sequence
    targets: Tensor  # [length] the item that came next

    def __len__(self) -> int:
        return len(self.inputs)

    def shards(self, count: int) -> list[slice]:
        """Runs of whole sequences, about equally long. Some may be empty."""
        starts = np.append(np.flatnonzero(self.positions.numpy() == 0), len(self))
        edges = starts[starts.searchsorted(np.linspace(0, len(self), count + 1))]
        return [slice(*pair) for pair in pairwise(edges.tolist())]


class PackedSequences:
    """Every event but a user's last predicts a later one, once an epoch."""

    def __init__(self, events: Events, span: int) -> None:
        self.events = events
        users = events.histories(np.unique(events.user))
        self.targets = len(events) - len(users)
        # A long history is cut into windows from its end, the part that serving reads.
        windows = -(-(users.lengths - 1) // span)
        user, back = Ragged.from_lengths(events.item, windows).places()
        ends = users.ends[user] - 1 - back * span
        starts = np.maximum(ends - span, users.starts[user])
        self.windows = Ragged(np.arange(len(events)), starts, ends)
        firsts, lasts = (
            events.basket.searchsorted(events.basket + 1, side) for side in ("left", "right")
        )
        self.basket_sizes = np.bincount(events.basket)[events.basket]
        same_user = np.append(events.user, -1)[firsts] == events.user
        self.next_baskets = np.stack([firsts, (lasts - firsts) * same_user])

    def epoch(self, size: int) -> list[Batch]:
        # A basket has no order of its own, so it gets a new one each epoch.
        noise = torch.rand(len(self.events), dtype=torch.float64).numpy()
        items = self.events.item[np.argsort(self.events.basket + noise / 2, kind="stable")]
        shuffled = self.windows[torch.randperm(len(self.windows)).numpy()]
        places = shuffled.pairs()[1]
        firsts, sizes = self.next_baskets[:, places]
        draws = torch.rand(2, len(places), dtype=torch.float64).numpy()
        ahead = firsts + (draws[0] * sizes).astype(np.int64)
        mates = draws[1] * self.basket_sizes[places] < BASKET_MATES
        following = np.where(mates | (sizes == 0), places + 1, ahead)
        columns = items[places], shuffled.places()[1], items[following]
        pieces = (torch.from_numpy(column).split(size) for column in columns)
        # A sequence that the batch's edge cuts starts again.
        return [
            Batch(inputs, positions.minimum(torch.arange(len(positions))), targets)
            for inputs, positions, targets in zip(*pieces, strict=True)
        ]
