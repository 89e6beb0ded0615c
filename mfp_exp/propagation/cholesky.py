"""Approximate Cholesky factors of a Laplacian (Kyng and Sachdeva, 2016).

Eliminating a node joins its neighbours in a clique. A random tree with the same expected weights
replaces the clique, so the graph never gains edges. A node with two neighbours is eliminated
exactly. No weight is ever subtracted, so small weights keep their precision next to large ones.
"""

from typing import NamedTuple

import numpy as np

from mfp_exp.propagation.laplacian import (
    Laplacian,
    count_interior_entries,
    inlined,
    kernel,
    scale_vector,
)
from mfp_exp.utils import simd
from mfp_exp.utils.memory import require_memory

# Per stored edge between two missing nodes, for the remaining graph and the factor.
BYTES_PER_EDGE = 60
# Querying the available memory takes longer than factorizing a small graph.
UNCHECKED_BYTES = 10**8
# Weights between distant nodes would underflow to 0, which marks a deleted edge.
MIN_WEIGHT = 1e-300

_END = np.uint32(2**32 - 1)


class Factor(NamedTuple):
    """An LDL' factor in CSR form, with one row per missing node in elimination order."""

    nodes: np.ndarray
    starts: np.ndarray
    neighbours: np.ndarray
    """The node's neighbours at its elimination, with the largest weight last."""
    relative_weights: np.ndarray
    """Each neighbour's weight divided by the pivot."""
    inverse_pivots: np.ndarray
    row_sums: np.ndarray
    """The sum of a row's `relative_weights`. The remainder to 1 belongs to observed nodes."""
    exact: bool


def factorise(laplacian: Laplacian, weights: np.ndarray | None) -> Factor:
    """Return an approximate factor of `laplacian`, whose lanes must share one missing pattern.

    Raises:
        InputError: If the factor would exceed the available memory.
    """
    entry_count = count_interior_entries(laplacian)
    if (required_bytes := BYTES_PER_EDGE * entry_count) > UNCHECKED_BYTES:
        description = "the Cholesky factor for harmonic imputation"
        require_memory(required_bytes, description, None if entry_count < _END else 0)
    return _eliminate_nodes(
        laplacian.rows.copy(), *_build_edge_lists(laplacian, weights, entry_count)
    )


@kernel
def _build_edge_lists(
    laplacian: Laplacian, weights: np.ndarray | None, count: int
) -> tuple[np.ndarray, ...]:
    """Build a linked list of half-edges for each node. Half-edges 2e and 2e + 1 form edge e.

    `boundary_weight` is a node's total weight to observed nodes, and `degree` counts its other
    edges.
    """
    indptr, indices, missing_bits = laplacian.indptr, laplacian.indices, laplacian.missing_bits
    list_heads, degree = np.full(len(missing_bits), _END), np.zeros(len(missing_bits), np.int32)
    next_half_edge, target = np.empty(count, np.uint32), np.empty(count, np.uint32)
    weight, boundary_weight = np.empty(count // 2), np.zeros(len(missing_bits))
    half_edge = 0
    for node in laplacian.rows:
        for edge in range(indptr[node], indptr[node + 1]):
            neighbour, value = (
                indices[edge],
                1.0 if weights is None else weights[edge] * laplacian.scale,
            )
            if not missing_bits[neighbour]:
                boundary_weight[node] += value
            elif neighbour > node:
                weight[half_edge // 2] = value
                for source, end in ((node, np.int64(neighbour)), (np.int64(neighbour), node)):
                    target[half_edge], next_half_edge[half_edge], list_heads[source] = (
                        end,
                        list_heads[source],
                        half_edge,
                    )
                    degree[source] += 1
                    half_edge += 1
    return list_heads, next_half_edge, target, weight, boundary_weight, degree


@kernel
def _eliminate_nodes(
    remaining: np.ndarray,
    list_heads: np.ndarray,
    next_half_edge: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray,
    boundary_weight: np.ndarray,
    degree: np.ndarray,
) -> Factor:
    """Eliminate the `remaining` nodes in rounds, each an independent set of low-degree nodes."""
    node_count = len(remaining)
    nodes, starts = np.empty(node_count, np.uint32), np.zeros(node_count + 1, np.int64)
    inverse_pivots, row_sums = np.empty(node_count), np.empty(node_count)
    neighbours, relative_weights = np.empty(3 * len(weight), np.uint32), np.empty(3 * len(weight))
    last_touched_round, slot = np.zeros(len(list_heads), np.int32), np.full(len(list_heads), _END)
    half_edges, suffix_sums = np.empty(node_count, np.uint32), np.empty(node_count + 1)
    eliminated_count, edge_count, round_index, rng_state = 0, len(weight), 0, np.uint64(1)
    exact = True
    while eliminated_count < node_count:
        round_index += 1
        if starts[eliminated_count] + edge_count > len(relative_weights):
            capacity = len(relative_weights) * 3 // 2 + edge_count
            neighbours, relative_weights = (
                _grow_array(neighbours, capacity),
                _grow_array(relative_weights, capacity),
            )
        deferred_count, max_degree = 0, max(2, 2 * edge_count // (node_count - eliminated_count))
        for node in remaining[: node_count - eliminated_count]:
            if last_touched_round[node] == round_index or degree[node] > max_degree:
                remaining[deferred_count] = node
                deferred_count += 1
                continue
            count = _collect_half_edges(
                list_heads[node], next_half_edge, target, weight, degree, slot, half_edges
            )
            exact &= count <= 2
            _sort_by_weight(half_edges, count, weight)
            suffix_sums[count] = 0
            for index in range(count - 1, -1, -1):
                suffix_sums[index] = suffix_sums[index + 1] + weight[half_edges[index] >> 1]
            pivot, start = suffix_sums[0] + boundary_weight[node], starts[eliminated_count]
            nodes[eliminated_count], starts[eliminated_count + 1] = node, start + count
            inverse_pivots[eliminated_count], row_sums[eliminated_count] = (
                1 / pivot,
                suffix_sums[0] / pivot,
            )
            eliminated_count += 1
            edge_count -= degree[node] - max(0, count - 1)
            for index in range(count):
                half_edge = half_edges[index]
                neighbour, value = target[half_edge], weight[half_edge >> 1]
                neighbours[start + index], relative_weights[start + index] = (
                    neighbour,
                    value / pivot,
                )
                boundary_weight[neighbour] += _multiply_over_pivot(
                    value, boundary_weight[node], pivot
                )
                last_touched_round[neighbour], slot[neighbour] = round_index, _END
                if index == count - 1:
                    weight[half_edge >> 1] = 0
                    degree[neighbour] -= 1
                    break
                # Reconnect the edge to a neighbour of larger weight, sampled by weight.
                rng_state = rng_state * np.uint64(6364136223846793005) + np.uint64(
                    1442695040888963407
                )
                threshold = (rng_state >> np.uint64(11)) * 2.0**-53 * suffix_sums[index + 1]
                partner = target[
                    half_edges[_search_last_above(suffix_sums, index + 1, count, threshold)]
                ]
                weight[half_edge >> 1] = max(
                    _multiply_over_pivot(value, suffix_sums[index + 1], pivot), MIN_WEIGHT
                )
                target[half_edge ^ 1], next_half_edge[half_edge], list_heads[partner] = (
                    partner,
                    list_heads[partner],
                    half_edge,
                )
                degree[partner] += 1
    return Factor(nodes, starts, neighbours, relative_weights, inverse_pivots, row_sums, exact)


@inlined
def _multiply_over_pivot(left: float, right: float, pivot: float) -> float:
    """Return `left` * `right` / `pivot`."""
    # This order of operations avoids intermediate overflow and underflow.
    return max(left, right) / pivot * min(left, right)


@inlined
def _collect_half_edges(
    half_edge: int,
    next_half_edge: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray,
    degree: np.ndarray,
    slot: np.ndarray,
    half_edges: np.ndarray,
) -> int:
    """Collect a list into `half_edges`, merging parallel edges and skipping those of weight 0."""
    count = 0
    while half_edge != _END:
        neighbour = target[half_edge]
        if weight[half_edge >> 1] > 0:
            if slot[neighbour] == _END:
                slot[neighbour] = half_edges[count] = half_edge
                count += 1
            else:
                weight[slot[neighbour] >> 1] += weight[half_edge >> 1]
                weight[half_edge >> 1] = 0
                degree[neighbour] -= 1
        half_edge = next_half_edge[half_edge]
    return count


@inlined
def _sort_by_weight(half_edges: np.ndarray, count: int, weight: np.ndarray) -> None:
    """Shell sort by ascending weight, which allocates nothing."""
    gap = 1
    while 9 * gap < count:
        gap = 3 * gap + 1
    while gap:
        for end in range(gap, count):
            half_edge, index = half_edges[end], end
            while index >= gap and weight[half_edges[index - gap] >> 1] > weight[half_edge >> 1]:
                half_edges[index] = half_edges[index - gap]
                index -= gap
            half_edges[index] = half_edge
        gap //= 3


@inlined
def _search_last_above(descending: np.ndarray, start: int, stop: int, value: float) -> int:
    length = stop - start
    while length > 1:
        middle = length // 2
        start += middle * (simd.load_element(descending, start + middle) > value)
        length -= middle
    return start


@kernel
def _grow_array(array: np.ndarray, size: int) -> np.ndarray:
    larger = np.empty(size, array.dtype)
    for index in range(len(array)):
        larger[index] = array[index]
    return larger


@kernel
def apply_preconditioner(
    factor: Factor, lanes: tuple[bool, ...], residual: np.ndarray, z: np.ndarray
) -> None:
    """Write `z` = M^-1 `residual`, both (nodes, lanes), where M is the product of `factor`."""
    nodes, starts, neighbours, relative_weights, inverse_pivots, row_sums, _ = factor
    width = len(lanes)
    for node in nodes:
        simd.store(z, node * width, simd.load(residual, node * width, lanes))
    for row in range(len(nodes)):
        row_values = simd.load(z, simd.load_element(nodes, row) * width, lanes)
        for entry in range(simd.load_element(starts, row), simd.load_element(starts, row + 1)):
            offset, relative_weight = (
                simd.load_element(neighbours, entry) * width,
                simd.load_element(relative_weights, entry),
            )
            simd.store(
                z, offset, simd.add_scaled(simd.load(z, offset, lanes), relative_weight, row_values)
            )
    for row in range(len(nodes) - 1, -1, -1):
        offset = simd.load_element(nodes, row) * width
        start, last = simd.load_element(starts, row), simd.load_element(starts, row + 1) - 1
        total = scale_vector(simd.load_element(inverse_pivots, row), simd.load(z, offset, lanes))
        if start <= last:
            # Summing differences from the neighbour of largest weight keeps a tightly coupled
            # cluster exactly constant. One rounding error across a large weight would exceed the
            # entire flow across the small ones.
            reference = simd.load(z, simd.load_element(neighbours, last) * width, lanes)
            for entry in range(start, last):
                neighbour_values = simd.load(z, simd.load_element(neighbours, entry) * width, lanes)
                relative_weight = simd.load_element(relative_weights, entry)
                total = simd.add_scaled(
                    total, relative_weight, simd.subtract(neighbour_values, reference)
                )
            total = simd.add_scaled(total, simd.load_element(row_sums, row), reference)
        simd.store(z, offset, total)
