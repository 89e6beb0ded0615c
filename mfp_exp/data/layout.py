"""Node reordering for the CPU kernel. The order affects speed and never a result."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mfp_exp.utils import simd
from mfp_exp.utils.threads import run_over_range

# Prefetch distance of the harmonic solver and of the reordering, in edges.
PREFETCH_EDGES = 24
# Prefetch distance of a diffusion step, in cache lines. It does little work per edge.
PREFETCH_LINES = 256
# Rows are sorted by length within windows of this size, which keeps a cluster's rows close.
SORT_WINDOW = 256
# On a large graph a mispredicted loop exit also stalls the prefetches, so the window is larger.
LARGE_SORT_WINDOW, LARGE_GRAPH_NODES = 4096, 100_000
# Row lengths are clipped to this value for sorting.
MAX_SORTED_LENGTH = 255
CLUSTER_ROUNDS = 3


class Layout(NamedTuple):
    """A CSR matrix with permuted nodes, for which diag(`scale`) times the matrix is D^-1 A."""

    rank: np.ndarray
    """The row index of each node, shape (nodes,)."""
    indptr: np.ndarray
    indices: np.ndarray
    """Padded with zeros, so that prefetching reads within bounds."""
    weights: np.ndarray | None
    """The entries of D^-1 A for a weighted graph, whose `scale` is then 1."""
    scale: np.ndarray


def build_layout(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray | None,
    degree: np.ndarray,
    *,
    clustered: bool,
) -> Layout:
    """Group rows of equal length, so that the branch predictor learns each loop exit.

    Args:
        indptr: CSR row offsets, shape (nodes + 1,).
        indices: CSR column indices, shape (entries,).
        weights: Shape (entries,), or None for all ones.
        degree: Positive row sums, shape (nodes,).
        clustered: Whether to group neighbouring nodes first, for cache locality.
    """
    order = np.arange(len(degree))
    if clustered:
        max_cluster_size = max(2 * SORT_WINDOW, len(order) // 40)
        order = np.argsort(_cluster_nodes(indptr, indices, max_cluster_size), kind="stable")
    rank, starts = _sort_rows_by_length(
        indptr, order, SORT_WINDOW if len(order) < LARGE_GRAPH_NODES else LARGE_SORT_WINDOW
    )
    permuted_indices = np.zeros(len(indices) + PREFETCH_LINES, np.int32)
    transition_weights = None if weights is None else np.empty(len(indices), np.float32)
    run_over_range(
        lambda start, stop: _permute_rows(
            indptr,
            indices,
            weights,
            degree,
            rank,
            starts,
            permuted_indices,
            transition_weights,
            start,
            stop,
        ),
        len(order),
        grain=50_000,
    )
    scale = np.empty(len(order), np.float32)
    scale[rank] = 1 / degree if weights is None else 1
    return Layout(rank, starts, permuted_indices, transition_weights, scale)


@njit(cache=True, nogil=True)
def _sort_rows_by_length(
    indptr: np.ndarray, order: np.ndarray, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """Counting-sort each `window` of `order`. Return the row of each node and the new `indptr`."""
    rank, starts = np.empty(len(order), np.int32), np.zeros(len(order) + 1, np.int64)
    next_rows = np.empty(MAX_SORTED_LENGTH + 1, np.int64)
    for window_start in range(0, len(order), window):
        next_rows[:] = 0
        for node in order[window_start : window_start + window]:
            next_rows[min(indptr[node + 1] - indptr[node], MAX_SORTED_LENGTH)] += 1
        row = window_start
        for length in range(MAX_SORTED_LENGTH, -1, -1):
            next_rows[length], row = row, row + next_rows[length]
        for node in order[window_start : window_start + window]:
            length = indptr[node + 1] - indptr[node]
            rank[node] = next_rows[min(length, MAX_SORTED_LENGTH)]
            next_rows[min(length, MAX_SORTED_LENGTH)] += 1
            starts[rank[node] + 1] = length
    for row in range(len(order)):
        starts[row + 1] += starts[row]
    return rank, starts


@njit(cache=True, nogil=True)
def _permute_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray | None,
    degree: np.ndarray,
    rank: np.ndarray,
    starts: np.ndarray,
    permuted_indices: np.ndarray,
    transition_weights: np.ndarray | None,
    start: int,
    stop: int,
) -> None:
    # Neighbours keep their order within a row, so the permutation does not change rounding.
    for node in range(start, stop):
        shift = starts[rank[node]] - indptr[node]
        for edge in range(indptr[node], indptr[node + 1]):
            simd.prefetch(rank, indices[min(edge + PREFETCH_EDGES, len(indices) - 1)])
            permuted_indices[np.uint64(edge + shift)] = simd.load_element(
                rank, indices[np.uint64(edge)]
            )
            if weights is not None and transition_weights is not None:
                transition_weights[edge + shift] = weights[edge] / degree[node]


@njit(cache=True, nogil=True)
def _cluster_nodes(indptr: np.ndarray, indices: np.ndarray, max_cluster_size: int) -> np.ndarray:
    """Label propagation: each node takes its neighbours' most frequent non-full cluster."""
    labels = np.arange(len(indptr) - 1).astype(np.int32)
    cluster_sizes, votes = np.ones_like(labels), np.zeros_like(labels)
    neighbour_labels = np.empty(np.diff(indptr).max(), np.int32)
    for _ in range(CLUSTER_ROUNDS):
        for node in range(len(labels)):
            count = indptr[node + 1] - indptr[node]
            for edge in range(count):
                neighbour_labels[edge] = labels[indices[indptr[node] + edge]]
            for label in neighbour_labels[:count]:
                votes[label] += 1
            best_label, best_votes = labels[node], 0
            cluster_sizes[best_label] -= 1
            for label in neighbour_labels[:count]:
                is_better = votes[label] > best_votes or (
                    votes[label] == best_votes and cluster_sizes[label] > cluster_sizes[best_label]
                )
                if is_better and cluster_sizes[label] < max_cluster_size:
                    best_label, best_votes = label, votes[label]
                votes[label] = 0
            labels[node] = best_label
            cluster_sizes[best_label] += 1
    return labels
