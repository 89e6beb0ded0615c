"""Distances to the nearest marked node, for every column at once."""

import numpy as np
import torch
from numba import njit

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.utils.threads import run_over_range

_BITS = 64


def compute_hop_distances(marked: torch.Tensor, adjacency: Adjacency) -> torch.Tensor:
    """Return the hop distance from each node to the nearest marked node of the same column.

    Args:
        marked: Boolean, shape (nodes, columns).
        adjacency: The graph. Weights are ignored.

    Returns:
        A float32 tensor shaped like `marked`, with infinity where no marked node is reachable.
    """
    marks = np.ascontiguousarray(marked.numpy(force=True))
    hops = np.full(marks.shape, np.inf, np.float32)

    def search_groups(start: int, stop: int) -> None:
        for first_column in range(start * _BITS, stop * _BITS, _BITS):
            _search_breadth_first(adjacency.indptr, adjacency.indices, marks, hops, first_column)

    run_over_range(search_groups, -(-marks.shape[1] // _BITS))
    return torch.from_numpy(hops).to(marked.device)


@njit(cache=True, nogil=True)
def _search_breadth_first(
    indptr: np.ndarray, indices: np.ndarray, marks: np.ndarray, hops: np.ndarray, first_column: int
) -> None:
    """Breadth-first search in 64 columns, one bit each."""
    node_count, column_count = len(marks), min(_BITS, marks.shape[1] - first_column)
    visited, pending_bits = np.zeros(node_count, np.uint64), np.zeros(node_count, np.uint64)
    for node in range(node_count):
        for column in range(column_count):
            pending_bits[node] |= np.uint64(marks[node, first_column + column]) << np.uint64(column)
    frontier, distance = np.flatnonzero(pending_bits), 0
    next_frontier = np.empty(node_count, np.intp)
    while len(frontier):
        frontier_bits = pending_bits[frontier]
        visited[frontier] |= frontier_bits
        pending_bits[frontier] = 0
        next_count = 0
        for index in range(len(frontier)):
            node, bits = int(frontier[index]), frontier_bits[index]
            for column in range(column_count):
                if bits >> np.uint64(column) & np.uint64(1):
                    hops[node, first_column + column] = distance
            for neighbour in indices[indptr[node] : indptr[node + 1]]:
                new_bits = bits & ~visited[neighbour]
                if new_bits and not pending_bits[neighbour]:
                    next_frontier[next_count] = neighbour
                    next_count += 1
                pending_bits[neighbour] |= new_bits
        frontier, distance = next_frontier[:next_count].copy(), distance + 1
