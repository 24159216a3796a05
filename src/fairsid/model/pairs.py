"""Arithmetic on lists of (row, item) pairs that are sorted by row. Nothing is padded."""

import warnings

import torch
from torch import Tensor

warnings.filterwarnings("ignore", "Sparse (CSR tensor support is in beta|invariant checks are)")


def pair_dots(queries: Tensor, table: Tensor, rows: Tensor, items: Tensor) -> Tensor:
    """`(queries[rows] * table[items]).sum(1)` without gathering either side.

    Within a row, items must be distinct.
    """
    if table.is_cuda and table.requires_grad:  # The sparse product's gradient waits for the GPU.
        return (queries.index_select(0, rows) * table.index_select(0, items)).sum(1)
    bounds = torch.searchsorted(rows, torch.arange(len(queries) + 1, device=rows.device))
    shape = len(queries), len(table)
    pattern = torch.sparse_csr_tensor(
        bounds, items, table.new_zeros(len(items)), shape, check_invariants=False
    )
    with torch.autocast(table.device.type, enabled=False):
        return torch.sparse.sampled_addmm(pattern, queries.float(), table.T, beta=0).values()


def row_log_softmax(values: Tensor, rows: Tensor, row_count: int) -> Tensor:
    peaks = values.new_full((row_count,), -torch.inf)
    peaks.scatter_reduce_(0, rows, values.detach(), "amax")
    shifted = values - peaks.index_select(0, rows)
    totals = values.new_zeros(row_count).index_add(0, rows, shifted.exp())
    return shifted - totals.index_select(0, rows).log()
