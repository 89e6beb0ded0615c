"""The graph Laplacian L = D - A, restricted to the missing entries of a block of columns.

A matrix has one row per node and one SIMD lane per column, so a kernel processes a row at once.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.layout import PREFETCH_EDGES
from mfp_exp.utils import simd

# Each vector width is compiled separately. The widest has the lowest cost per column.
WIDTHS = (1, 4, 8, 16)
# A larger matrix exceeds the CPU cache, so its rows are prefetched.
CACHED_BYTES = 4_000_000

kernel = njit(cache=True, nogil=True, error_model="numpy")
inlined = njit(error_model="numpy", forceinline=True)


class Laplacian(NamedTuple):
    """L in CSR form, with the entries to solve for.

    The weights are passed separately, because Numba prunes an `is None` branch only on an argument.
    """

    indptr: np.ndarray
    indices: np.ndarray
    scale: float
    """The factor that brings the geometric mean of the extreme weights to 1."""
    degree: np.ndarray
    """Scaled degrees without self-loops, which cancel in L, shape (nodes,)."""
    missing_bits: np.ndarray
    """For each node, a bitmask of the lanes to solve for, shape (nodes,)."""
    rows: np.ndarray
    """The indices of the nodes with a nonzero bitmask."""

    def with_missing(self, missing_bits: np.ndarray) -> "Laplacian":
        """Return the system for the bitmasks `missing_bits`."""
        return self._replace(missing_bits=missing_bits, rows=np.flatnonzero(missing_bits != 0))


def build_laplacian(adjacency: Adjacency) -> Laplacian:
    """Return the Laplacian of `adjacency`, with no missing entries yet."""
    indptr, indices, weights = adjacency.indptr, adjacency.indices, adjacency.weights
    scale = 1.0 if weights is None else _compute_weight_scale(indptr, indices, weights)
    degree = _compute_degrees(indptr, indices, weights, scale)
    return Laplacian(indptr, indices, scale, degree, np.empty(0, np.uint16), np.empty(0, int))


def zeros_like(x: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """Return cache-aligned zeros of `dtype`, shaped like `x`."""
    return simd.aligned_zeros(*x.shape, dtype=dtype)


@inlined
def scale_vector(scalar: float, vector: Any) -> Any:
    """Return `scalar` times the SIMD `vector`."""
    return simd.multiply(simd.full_like(vector, scalar), vector)


@inlined
def compute_residual_row(
    laplacian: Laplacian,
    weights: np.ndarray | None,
    lanes: tuple[bool, ...],
    x: np.ndarray,
    row: int,
) -> Any:
    """Return row `row` of the residual -Lx as a SIMD vector. `x` has shape (nodes, lanes)."""
    indptr, indices, width = laplacian.indptr, laplacian.indices, len(lanes)
    row_values = simd.load(x, row * width, lanes)
    total = simd.full_like(row_values, 0)
    for edge in range(simd.load_element(indptr, row), simd.load_element(indptr, row + 1)):
        if 8 * x.size > CACHED_BYTES:
            prefetch_node = simd.load_element(indices, min(edge + PREFETCH_EDGES, len(indices) - 1))
            for line in range(0, width, simd.CACHE_LINE_BYTES // 8):
                simd.prefetch(x, prefetch_node * width + line)
        # Summing differences preserves a small weight that Ax - Dx would round away.
        difference = simd.subtract(
            simd.load(x, simd.load_element(indices, edge) * width, lanes), row_values
        )
        if weights is None:
            total = simd.add(total, difference)
        else:
            total = simd.add(
                total, scale_vector(simd.load_element(weights, edge) * laplacian.scale, difference)
            )
    return total


@inlined
def compare_to_tolerance(error: Any, x: Any, absolute: Any, relative: Any) -> int:
    """Return a bitmask of the lanes in which |`error`| < `absolute` + `relative` |`x`|."""
    limit = simd.add(absolute, simd.multiply(relative, simd.absolute(x)))
    return simd.less(simd.absolute(error), limit)


@kernel
def count_interior_entries(laplacian: Laplacian) -> int:
    """Return the number of stored entries between two distinct nodes of `laplacian.rows`."""
    indptr, indices, missing_bits, count = (
        laplacian.indptr,
        laplacian.indices,
        laplacian.missing_bits,
        0,
    )
    for node in laplacian.rows:
        for neighbour in indices[indptr[node] : indptr[node + 1]]:
            count += (simd.load_element(missing_bits, neighbour) != 0) & (neighbour != node)
    return count


@kernel
def _compute_weight_scale(indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> float:
    min_weight, max_weight = np.inf, 0.0
    for node in range(len(indptr) - 1):
        for edge in range(indptr[node], indptr[node + 1]):
            if indices[edge] != node:
                min_weight, max_weight = (
                    min(min_weight, weights[edge]),
                    max(max_weight, weights[edge]),
                )
    return min(1 / math.sqrt(min_weight) / math.sqrt(max_weight), 1e300) if max_weight else 1.0


@kernel
def _compute_degrees(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray | None, scale: float
) -> np.ndarray:
    degree = np.empty(len(indptr) - 1)
    for node in range(len(degree)):
        total = 0.0
        for edge in range(indptr[node], indptr[node + 1]):
            if simd.load_element(indices, edge) != node:
                total += 1.0 if weights is None else simd.load_element(weights, edge) * scale
        degree[node] = total
    return degree
