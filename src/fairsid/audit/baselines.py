"""Simple recommenders that a model has to beat, under the same rule on seen items."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fairsid.audit.metrics import K
from fairsid.audit.results import POPULAR, TRENDING
from fairsid.data.counts.activity import Neighbours
from fairsid.data.dataset import Dataset
from fairsid.data.events import Requests
from fairsid.ragged import Array, Ragged
from fairsid.ranking.lists import batches
from fairsid.ranking.profiles import LATEST

SCORES_PER_BATCH = 2**22
PROFILE_LENGTH = 16


def baseline_lists(
    dataset: Dataset, vectors: Tensor, requests: Requests, exclude_seen: bool
) -> dict[str, Array]:
    """Lists [requests, K] by baseline. vectors: [items, dimensions], whitened."""
    items = len(dataset.items)
    popular = torch.tensor(dataset.item_counts(), dtype=torch.float32)

    def profiles(histories: Ragged) -> sparse.csr_array:
        return _as_matrix(histories.last(PROFILE_LENGTH), items, LATEST)

    # Each takes histories and recent demand scaled to below 1, which also settles ties.
    scorers: dict[str, Callable[[Ragged, Tensor], Tensor]] = {
        POPULAR: lambda histories, _: popular.repeat(len(histories), 1),
        TRENDING: lambda histories, recent: recent.repeat(len(histories), 1),
        "bought together": lambda histories, recent: torch.from_numpy(
            (profiles(histories) @ together).toarray()
        ).add_(1e-3 * recent),
        "text neighbours": lambda histories, _: (
            torch.from_numpy(profiles(histories) @ vectors.numpy()) @ vectors.T
        ),
    }
    if not exclude_seen:
        scorers["buy again"] = lambda histories, recent: (
            torch.from_numpy(_as_matrix(histories, items, 1).toarray()) + recent
        )

    lists = {name: np.full((len(requests), K), -1) for name in scorers}
    for rows, activity in dataset.periods(requests.time):
        together = _neighbour_matrix(activity.neighbours["near"])
        recent = torch.tensor(activity.recent_counts) + popular / (popular.max() + 1)
        recent, unknown = recent / (recent.max() + 1), np.flatnonzero(activity.unknown)  # type: ignore[arg-type]
        for batch in batches(np.arange(len(rows)), max(1, SCORES_PER_BATCH // items)):
            histories = requests.histories[rows[batch]]
            for name, scorer in scorers.items():
                scores = scorer(histories, recent)
                scores[:, unknown] = -torch.inf
                if exclude_seen:
                    scores[histories.pairs()] = -torch.inf
                best, found = scores.topk(min(K, items))
                lists[name][rows[batch], :items] = found.masked_fill(best.isinf(), -1)
    return lists


def _as_matrix(histories: Ragged, items: int, decay: float) -> sparse.csr_array:
    rows, positions = histories.places()
    weights = np.float32(decay) ** (histories.lengths[rows] - 1 - positions).astype(np.float32)
    places = tuple(index.astype(np.int32) for index in histories.pairs())
    return sparse.csr_array((weights, places), (len(histories), items))


def _neighbour_matrix(neighbours: Neighbours) -> sparse.csr_array:
    # With 64-bit bounds, SciPy would copy every index to match them.
    bounds = np.append(0, neighbours.ends).astype(
        sparse.get_index_dtype(maxval=len(neighbours.items))
    )
    columns = neighbours.weights, neighbours.items, bounds
    return sparse.csr_array(columns, (len(neighbours.lengths),) * 2)
