"""The missing pattern of a matrix, and the subgraph that imputing it needs."""

import numpy as np

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.propagation.laplacian import kernel
from mfp_exp.propagation.scaling import BlockLocation
from mfp_exp.utils import simd


@kernel
def scan_missing(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scan `values`, shape (nodes, columns), for NaN.

    Returns:
        Whether each node has a missing value, shape (nodes,), and whether the missing pattern of
        each column differs from the next one, shape (columns - 1,).
    """
    incomplete_mask, pattern_changes = (
        np.empty(len(values), np.bool_),
        np.zeros(values.shape[1] - 1, np.bool_),
    )
    for node in range(len(values)):
        any_missing = np.isnan(values[node, 0])
        for column in range(len(pattern_changes)):
            is_missing = np.isnan(values[node, column + 1])
            pattern_changes[column] |= is_missing != np.isnan(values[node, column])
            any_missing |= is_missing
        incomplete_mask[node] = any_missing
    return incomplete_mask, pattern_changes


def extract_neighbourhood(nodes: np.ndarray, adjacency: Adjacency) -> tuple[np.ndarray, Adjacency]:
    """Return `nodes` and their neighbours, and a subgraph in which only `nodes` have entries."""
    subgraph_nodes, indptr, indices, edges = _extract_rows(
        nodes, adjacency.indptr, adjacency.indices
    )
    weights = None if adjacency.weights is None else adjacency.weights[edges]
    return subgraph_nodes, Adjacency(indptr, indices, weights)


@kernel
def _extract_rows(
    nodes: np.ndarray, indptr: np.ndarray, indices: np.ndarray
) -> tuple[np.ndarray, ...]:
    edges = np.empty((indptr[nodes + 1] - indptr[nodes]).sum(), indptr.dtype)
    rank, count = np.zeros(len(indptr) - 1, np.int32), 0
    for node in nodes:
        rank[node] = 1
        for edge in range(indptr[node], indptr[node + 1]):
            edges[count], rank[indices[edge]] = edge, 1
            count += 1
    subgraph_nodes, count = np.empty(rank.sum() + 1, np.int64), 0
    for node in range(len(rank)):
        subgraph_nodes[count] = node
        rank[node], count = count, count + rank[node]
    starts = np.zeros(count + 1, indptr.dtype)
    for node in nodes:
        starts[rank[node] + 1] = indptr[node + 1] - indptr[node]
    for row in range(count):
        starts[row + 1] += starts[row]
    return subgraph_nodes[:count], starts, rank[indices[edges]], edges


@kernel
def label_components(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Label each node with its component's lowest node. Unlike SciPy, this needs no transpose."""
    parent = np.arange(len(indptr) - 1, dtype=np.uint32)
    for node in range(len(parent)):
        for edge in range(indptr[node], indptr[node + 1]):
            left, right = np.uint32(node), np.uint32(simd.load_element(indices, edge))
            # Rem's union: climb from the side with the higher parent, and splice it to the lower.
            while parent[left] != parent[right]:
                if parent[left] < parent[right]:
                    left, right = right, left
                old_parent = parent[left]
                parent[left] = parent[right]
                left = old_parent
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]
    return parent


@kernel
def read_block(
    location: BlockLocation, width: int, components: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Copy `width` columns from `location`, and find the entries to solve for.

    Returns:
        The block, shape (nodes, width). For each node, a bitmask of the columns that are missing
        there and observed somewhere in its component. A bitmask of the columns in which some
        component has no observed value.
    """
    matrix, nodes, first_column = location
    block = np.empty((len(nodes), width), matrix.dtype)
    missing_bits, observed_bits = np.empty(len(block), np.uint16), np.zeros(len(block), np.uint16)
    for node in range(len(block)):
        bits, start = 0, nodes[node] * matrix.shape[1] + first_column
        for column in range(width):
            value = simd.load_element(matrix, start + column)
            block[node, column] = value
            bits |= np.isnan(value) << column
        missing_bits[node] = bits
        observed_bits[components[node]] |= ~bits
    unreachable_bits = 0
    for node in range(len(block)):
        unreachable_bits |= missing_bits[node] & ~observed_bits[components[node]]
        missing_bits[node] &= observed_bits[components[node]]
    return block, missing_bits, unreachable_bits


@kernel
def fill_with_means(out: np.ndarray, values: np.ndarray) -> None:
    """Replace each NaN of `out` by the mean of its column of `values`, or 0 if it has none."""
    width = out.shape[1]
    counts, means = np.zeros(width), np.zeros(width)
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    for node in range(len(out)):
        for column in range(width):
            counts[column] += not np.isnan(values[node, column])
    for node in range(len(out)):
        for column in range(width):
            value = values[node, column]
            if not np.isnan(value):
                # Divided first, as the sum may overflow.
                means[column] += value / counts[column]
                low[column], high[column] = min(low[column], value), max(high[column], value)
    means = np.where(counts > 0, np.minimum(np.maximum(means, low), high), 0)
    for node in range(len(out)):
        for column in range(width):
            if np.isnan(out[node, column]):
                out[node, column] = means[column]
