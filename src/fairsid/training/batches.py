"""Training sequences, packed end to end into batches of one size."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fairsid.data.events import Events
from fairsid.ragged import Ragged


@dataclass(frozen=True)
class Batch:
    inputs: Tensor  # [length] items
    positions: Tensor  # [length] from 0 in each sequence
    targets: Tensor  # [length] the item that came next


class PackedSequences:
    """Every event but a user's first is a target, once an epoch."""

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

    def epoch(self, size: int, device: torch.device) -> Iterator[Batch]:
        # A basket has no order of its own, so it gets a new one each epoch.
        noise = torch.rand(len(self.events), dtype=torch.float64).numpy()
        items = self.events.item[np.argsort(self.events.basket + noise / 2, kind="stable")]
        shuffled = self.windows[torch.randperm(len(self.windows)).numpy()]
        places = shuffled.pairs()[1]
        columns = items[places], shuffled.places()[1], items[places + 1]
        pieces = (torch.tensor(column, device=device).split(size) for column in columns)
        for inputs, positions, targets in zip(*pieces, strict=True):
            # A sequence that the batch's edge cuts starts again.
            from_edge = torch.arange(len(positions), device=device)
            yield Batch(inputs, positions.minimum(from_edge), targets)
