"""One exact factor for many columns with the same missing pattern, on a near-planar graph."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from mfp_exp.propagation.cholesky import UNCHECKED_BYTES, Factor, factorise
from mfp_exp.propagation.laplacian import Laplacian, count_interior_entries, kernel
from mfp_exp.utils.memory import get_available_bytes

# A planar graph's mean degree is below 6, and a mesh with both diagonals has 8.
MAX_MEAN_DEGREE = 8
# A breadth-first level is a separator. Its squared size per node is small in a planar graph.
MAX_SEPARATOR_RATIO = 32
# Factorizing costs the separator's size cubed, and iterating this much per edge and column.
ITERATION_COST = 100
# With fewer edges times columns than this, iterating costs less than calling SciPy.
MIN_WORK = 50_000
# Per stored edge, and per entry of the separator's dense block.
BYTES_PER_ENTRY = 700
# SuperLU subtracts weights, which rounds away the smallest beyond this ratio.
MAX_WEIGHT_RATIO = 1e8


def factorise_exactly(
    laplacian: Laplacian, weights: np.ndarray | None, column_count: int
) -> Factor | None:
    """Return an exact factor of `laplacian`, or None if iterating is faster or more accurate.

    Args:
        laplacian: The system, for one missing pattern.
        weights: The stored edge weights, or None for all ones.
        column_count: The number of columns that will share the factor.
    """
    rows, entry_count = laplacian.rows, count_interior_entries(laplacian)
    if entry_count * column_count < MIN_WORK or entry_count > MAX_MEAN_DEGREE * len(rows):
        return None
    max_separator = min(
        (MAX_SEPARATOR_RATIO * len(rows)) ** (1 / 2),
        (ITERATION_COST * entry_count * column_count) ** (1 / 3),
    )
    if (separator_size := _estimate_separator_size(laplacian, max_separator)) > max_separator:
        return None
    # Only a graph with almost no cycles can be eliminated two neighbours at a time.
    if entry_count <= 2 * len(rows) and (factor := factorise(laplacian, weights)).exact:
        return factor
    required_bytes = BYTES_PER_ENTRY * (entry_count + separator_size**2)
    if required_bytes > UNCHECKED_BYTES and required_bytes > get_available_bytes():
        return None
    values = np.ones(len(laplacian.indices)) if weights is None else weights
    shape = (len(laplacian.missing_bits),) * 2
    edges = sp.csr_array((values, laplacian.indices, laplacian.indptr), shape=shape)[rows]
    # Self-loops cancel in L.
    edges.data[edges.indices == np.repeat(rows, np.diff(edges.indptr))] = 0
    edges.eliminate_zeros()
    edges.data *= laplacian.scale
    if edges.data.max() / MAX_WEIGHT_RATIO > edges.data.min():
        return None
    system = (sp.diags_array(laplacian.degree[rows]) - edges[:, rows]).T
    return _factorise_with_superlu(system, edges @ (laplacian.missing_bits == 0), rows)


def _factorise_with_superlu(
    system: sp.csc_array, boundary_weight: np.ndarray, rows: np.ndarray
) -> Factor | None:
    try:
        # SuperLU's wide panels only slow so sparse a matrix.
        lu = splu(system, "MMD_AT_PLUS_A", 0, 1, 1, {"SymmetricMode": True})
    except (RuntimeError, MemoryError):
        return None
    # The factor estimates the error, so validate it: observed ones must give ones everywhere.
    if (lu.perm_r != lu.perm_c).any() or not np.allclose(lu.solve(boundary_weight), 1, rtol=1e-3):
        return None
    nodes = np.empty(len(rows), np.uint32)
    nodes[lu.perm_c] = rows
    lower = lu.L
    starts, neighbours, relative_weights, row_sums = _convert_lower_triangle(
        lower.indptr, lower.indices, lower.data, nodes
    )
    return Factor(nodes, starts, neighbours, relative_weights, 1 / lu.U.diagonal(), row_sums, True)


@kernel
def _convert_lower_triangle(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, nodes: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Convert the columns of a unit lower triangle to `Factor` rows, overwriting `data`."""
    starts, row_sums = np.zeros(len(nodes) + 1, np.int64), np.empty(len(nodes))
    neighbours, count = np.empty(len(data), np.uint32), 0
    for row in range(len(nodes)):
        max_index, max_weight, total = count, 0.0, 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            if indices[entry] != row:
                relative_weight = -data[entry]
                neighbours[count], data[count] = nodes[indices[entry]], relative_weight
                if relative_weight > max_weight:
                    max_index, max_weight = count, relative_weight
                total += relative_weight
                count += 1
        if max_weight:
            last = count - 1
            neighbours[max_index], neighbours[last] = neighbours[last], neighbours[max_index]
            data[max_index], data[last] = data[last], max_weight
        starts[row + 1], row_sums[row] = count, total
    return starts, neighbours, data, row_sums


@kernel
def _estimate_separator_size(laplacian: Laplacian, limit: float) -> int:
    """Return the largest breadth-first level among the missing nodes, stopping above `limit`."""
    indptr, indices, unvisited = laplacian.indptr, laplacian.indices, laplacian.missing_bits != 0
    queue, start, end, max_size = np.empty(len(laplacian.rows), np.int64), 0, 0, 0
    for root in laplacian.rows:
        if unvisited[root]:
            queue[end], unvisited[root] = root, False
            end += 1
        while start < end and max_size <= limit:
            level, start = queue[start:end], end
            for node in level:
                for neighbour in indices[indptr[node] : indptr[node + 1]]:
                    if unvisited[neighbour]:
                        queue[end], unvisited[neighbour] = neighbour, False
                        end += 1
            max_size = max(max_size, end - start)
        if max_size > limit:
            break
    return max_size
