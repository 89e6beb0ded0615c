"""Conjugate gradients preconditioned by symmetric Gauss-Seidel, in Eisenstat's form.

With L = K + K' - D for a lower triangular K, a step is one sweep through K' and one through K, so
it visits each edge once. Sweeps are in float32. The solution, and the residual that tests it, are
in float64.
"""

from typing import Any, NamedTuple

import numpy as np

from mfp_exp.data.layout import PREFETCH_EDGES
from mfp_exp.propagation.laplacian import (
    CACHED_BYTES,
    Laplacian,
    compare_to_tolerance,
    compute_residual_row,
    inlined,
    kernel,
    scale_vector,
    zeros_like,
)
from mfp_exp.utils import simd

# For a longer expected hitting time, the required residual is below the rounding error.
MAX_HITTING_TIME = 1e6
# Once the squared residual has fallen by this factor, float32 has drifted and it is recomputed.
REFRESH_RATIO = 1e-11
MAX_REFRESHES = 20
# A solve may take this multiple of the steps allowed for bounding the hitting times.
SOLVE_STEP_MULTIPLE = 30


class Triangle(NamedTuple):
    """A strict triangle of A among the missing nodes, in CSR form and in sweep order."""

    starts: np.ndarray
    neighbours: np.ndarray
    relative_weights: np.ndarray
    """Weight divided by degree. Empty for an unweighted graph."""


def solve_with_gauss_seidel(
    laplacian: Laplacian, weights: np.ndarray | None, x: np.ndarray, tolerance: float, steps: int
) -> int:
    """Solve Lx = 0 in place, in the lanes whose hitting times can be bounded within `steps`.

    A node's error is the expected sum of r / d along a random walk from it to an observed node, so
    a bound on the expected hitting time turns a residual into an error bound. The hitting times h
    solve Lh = d. As L^-1 has no negative entry, any v with Lv >= d / 2 has h <= 2v.

    Args:
        laplacian: The system. Each lane may have its own missing pattern.
        weights: The stored edge weights, or None for all ones.
        x: The observed values and the initial guess in float64, shape (nodes, lanes).
        tolerance: The error allowed at each node, relative to 1 + |x|.
        steps: The maximum number of iterations for bounding the hitting times.

    Returns:
        A bitmask of the lanes whose error is within `tolerance`.
    """
    width = x.shape[1]
    triangles = _extract_triangle(laplacian, weights, 1), _extract_triangle(laplacian, weights, -1)
    buffers = tuple(zeros_like(x, np.float32) for _ in range(3))
    system = laplacian, weights, simd.make_lanes(width), triangles, buffers
    v = zeros_like(x)
    bounded_lanes = _run_iterations(
        *system, v, 1.0, np.full(width, 0.5), np.zeros(width), 2**width - 1, steps
    )
    hitting_times = 2 * _compute_lane_maxima(v)
    del v
    bounded_lanes &= sum(
        1 << int(lane) for lane in np.flatnonzero(hitting_times < MAX_HITTING_TIME)
    )
    limit = tolerance / np.maximum(hitting_times, 1)
    return bounded_lanes and _run_iterations(
        *system, x, 0.0, limit, limit, bounded_lanes, SOLVE_STEP_MULTIPLE * steps
    )


@kernel
def _compute_lane_maxima(matrix: np.ndarray) -> np.ndarray:
    maxima = np.zeros(matrix.shape[1])
    for row in range(len(matrix)):
        for lane in range(len(maxima)):
            maxima[lane] = max(maxima[lane], matrix[row, lane])
    return maxima


@kernel
def _extract_triangle(laplacian: Laplacian, weights: np.ndarray | None, direction: int) -> Triangle:
    indptr, indices, scale, degree, missing_bits, rows = laplacian
    capacity = len(indices) // 2 + PREFETCH_EDGES
    starts, neighbours = np.zeros(len(rows) + 1, np.int64), np.empty(capacity, np.int32)
    relative_weights = np.empty(0 if weights is None else capacity, np.float32)
    count = np.uint64(0)
    for index, row in enumerate(rows[::direction]):
        edge = indptr[row] if direction > 0 else indptr[row + 1] - 1
        for _ in range(indptr[row + 1] - indptr[row]):
            neighbour = simd.load_element(indices, edge)
            if (row - neighbour) * direction <= 0:
                break
            neighbours[count] = neighbour
            if weights is not None:
                relative_weights[count] = simd.load_element(weights, edge) * scale / degree[row]
            count += np.uint64(simd.load_element(missing_bits, neighbour) & missing_bits[row] != 0)
            edge += direction
        starts[index + 1] = count
    return Triangle(starts, neighbours, relative_weights)


@inlined
def _sweep_row(
    laplacian: Laplacian,
    weights: np.ndarray | None,
    lanes: tuple[bool, ...],
    triangle: Triangle,
    index: int,
    row: int,
    right_side: Any,
    z: np.ndarray,
) -> Any:
    """Solve row `row` of Kz = D `right_side`, or of K'z, in place. It is the sweep's `index`-th."""
    starts, neighbours, relative_weights = triangle
    width = len(lanes)
    total = second = zero = simd.full_like(right_side, 0)
    for edge in range(simd.load_element(starts, index), simd.load_element(starts, index + 1)):
        if 4 * z.size > CACHED_BYTES:
            simd.prefetch(z, simd.load_element(neighbours, edge + PREFETCH_EDGES) * width)
        neighbour_values = simd.load(z, simd.load_element(neighbours, edge) * width, lanes)
        # Two alternating accumulators hide the latency of the additions.
        if weights is None:
            total, second = second, simd.add(total, neighbour_values)
        else:
            total, second = (
                second,
                simd.add_scaled(total, simd.load_element(relative_weights, edge), neighbour_values),
            )
    total = simd.add(total, second)
    inverse_degree = 1 / simd.load_element(laplacian.degree, row) if weights is None else 1.0
    total = simd.select(
        simd.load_element(laplacian.missing_bits, row),
        simd.add_scaled(right_side, inverse_degree, total),
        zero,
    )
    simd.store(z, row * width, total)
    return total


@kernel
def _run_iterations(
    laplacian: Laplacian,
    weights: np.ndarray | None,
    lanes: tuple[bool, ...],
    triangles: tuple[Triangle, Triangle],
    buffers: tuple[np.ndarray, ...],
    x: np.ndarray,
    source: float,
    absolute_tolerances: np.ndarray,
    relative_tolerances: np.ndarray,
    requested_lanes: int,
    steps: int,
) -> int:
    """Solve Lx = `source` d in `requested_lanes`. Return those whose r / d is within tolerance."""
    (lower, upper), (residual, direction, swept) = triangles, buffers
    rows, degree, width = laplacian.rows, laplacian.degree, len(lanes)
    absolute, relative = (
        simd.load(absolute_tolerances, 0, lanes),
        simd.load(relative_tolerances, 0, lanes),
    )
    rho = previous_rho = zero = simd.full_like(absolute, 0)
    infinity, active_lanes = simd.full_like(zero, np.inf), 0
    for refresh in range(MAX_REFRESHES + 1):
        converged, drifted_rho, rho = requested_lanes, rho, zero
        for index, row in enumerate(rows):
            scaled_residual = simd.full_like(zero, source)
            # With a source term, x starts at 0.
            if refresh or not source:
                row_residual = compute_residual_row(laplacian, weights, lanes, x, row)
                scaled_residual = simd.add_scaled(scaled_residual, 1 / degree[row], row_residual)
            row_values = simd.load(x, row * width, lanes)
            observed_lanes = 0xFFFF ^ laplacian.missing_bits[row]
            converged &= observed_lanes | compare_to_tolerance(
                scaled_residual, row_values, absolute, relative
            )
            right_side = simd.astype(scaled_residual, np.float32)
            r = _sweep_row(laplacian, weights, lanes, lower, index, row, right_side, residual)
            r_float64 = simd.astype(r, np.float64)
            rho = simd.add_scaled(rho, degree[row], simd.multiply(r_float64, r_float64))
        # The last direction stays valid where the recomputed residual is near the drifted one.
        conjugate_lanes = active_lanes & simd.less(rho, scale_vector(2, drifted_rho))
        active_lanes = requested_lanes & ~converged & simd.less(rho, infinity)
        if not active_lanes or not steps or refresh == MAX_REFRESHES:
            break
        refresh_threshold = scale_vector(REFRESH_RATIO, rho)
        while active_lanes and steps and not active_lanes & simd.less(rho, refresh_threshold):
            steps -= 1
            beta = simd.astype(simd.divide(rho, previous_rho), np.float32)
            curvature = zero
            for index, row in enumerate(rows[::-1]):
                offset = row * width
                q = simd.load(residual, offset, lanes)
                momentum = simd.multiply(beta, simd.load(direction, offset, lanes))
                q = simd.select(conjugate_lanes, simd.add(q, momentum), q)
                simd.store(direction, offset, q)
                t = _sweep_row(laplacian, weights, lanes, upper, index, row, q, swept)
                # t'Lt = 2 t'K't - t'Dt
                remainder = simd.astype(simd.subtract(simd.add(q, q), t), np.float64)
                product = simd.multiply(simd.astype(t, np.float64), remainder)
                curvature = simd.add_scaled(curvature, simd.load_element(degree, row), product)
            active_lanes &= simd.less(zero, curvature)
            alpha = simd.astype(
                simd.select(active_lanes, simd.divide(rho, curvature), zero), np.float32
            )
            within_tolerance, previous_rho, rho = active_lanes, rho, zero
            for index, row in enumerate(rows):
                offset = row * width
                t = simd.load(swept, offset, lanes)
                right_side = simd.subtract(simd.load(direction, offset, lanes), t)
                u = _sweep_row(laplacian, weights, lanes, lower, index, row, right_side, swept)
                r = simd.subtract(
                    simd.load(residual, offset, lanes), simd.multiply(alpha, simd.add(t, u))
                )
                simd.store(residual, offset, r)
                update = simd.astype(simd.multiply(alpha, t), np.float64)
                row_values = simd.add(simd.load(x, offset, lanes), update)
                simd.store(x, offset, row_values)
                r_float64 = simd.astype(r, np.float64)
                rho = simd.add_scaled(
                    rho, simd.load_element(degree, row), simd.multiply(r_float64, r_float64)
                )
                # A margin below the tolerance lets the true residual pass its first test.
                within_tolerance &= compare_to_tolerance(
                    scale_vector(1.5, r_float64), row_values, absolute, relative
                )
            active_lanes = conjugate_lanes = active_lanes & ~within_tolerance
    return converged
