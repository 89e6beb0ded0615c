"""Conjugate gradients preconditioned by a Cholesky factor M, in float64."""

import numpy as np

from mfp_exp.propagation.cholesky import Factor, apply_preconditioner
from mfp_exp.propagation.laplacian import (
    Laplacian,
    compare_to_tolerance,
    compute_residual_row,
    kernel,
    zeros_like,
)
from mfp_exp.utils import simd

# M^-1 r only estimates the error, so it must be below this fraction of the tolerance.
ERROR_MARGIN = 0.1
# The rounding error allowed where large values of both signs cancel, relative to their magnitude.
CANCELLATION_ERROR = 1e-13
MAX_STEPS = 2000
# The recursively updated residual drifts, so each restart recomputes the true one.
MAX_RESTARTS = 8


def solve_with_factor(
    laplacian: Laplacian,
    weights: np.ndarray | None,
    factor: Factor,
    x: np.ndarray,
    tolerance: float,
) -> int:
    """Solve Lx = 0 in place, for lanes that share one missing pattern.

    Convergence is tested per node, because a large value or weight would dominate any norm.

    Args:
        laplacian: The system.
        weights: The stored edge weights, or None for all ones.
        factor: The preconditioner for that pattern.
        x: The observed values and the initial guess in float64, shape (nodes, lanes).
        tolerance: The error allowed at each node, relative to 1 + |x|.

    Returns:
        A bitmask of the lanes whose estimated error is within `tolerance`.
    """
    system = laplacian, weights, simd.make_lanes(x.shape[1]), factor
    limit = tolerance * ERROR_MARGIN
    absolute = np.full((1, x.shape[1]), limit)
    if -x.min() * CANCELLATION_ERROR > limit and x.max() * CANCELLATION_ERROR > limit:
        magnitudes = np.abs(x)
        _run_iterations(*system, magnitudes, _allocate_buffers(x), absolute, limit, MAX_STEPS)
        absolute = CANCELLATION_ERROR * np.abs(magnitudes) + limit
    return _run_iterations(*system, x, _allocate_buffers(x), absolute, limit, MAX_STEPS)


def _allocate_buffers(x: np.ndarray) -> tuple[np.ndarray, ...]:
    # Only the search direction is read at observed nodes, so only it must be zeroed.
    return np.empty_like(x), zeros_like(x), np.empty_like(x)


@kernel
def _run_iterations(
    laplacian: Laplacian,
    weights: np.ndarray | None,
    lanes: tuple[bool, ...],
    factor: Factor,
    x: np.ndarray,
    buffers: tuple[np.ndarray, ...],
    absolute_tolerances: np.ndarray,
    limit: float,
    max_steps: int,
) -> int:
    """Return a bitmask of the converged lanes. `absolute_tolerances` has 1 or `len(x)` rows."""
    residual, direction, z = buffers
    rows, width = laplacian.rows, len(lanes)
    stride = width * (len(absolute_tolerances) > 1)
    rho = zero = simd.full_like(simd.load(x, 0, lanes), 0)
    relative, infinity = simd.full_like(zero, limit), simd.full_like(zero, np.inf)
    all_lanes, active_lanes, restarts, converged = (1 << width) - 1, 0, 0, 0
    for _ in range(max_steps):
        is_restart = not active_lanes
        if is_restart:
            for row in rows:
                simd.store(
                    residual, row * width, compute_residual_row(laplacian, weights, lanes, x, row)
                )
        apply_preconditioner(factor, lanes, residual, z)
        within_tolerance, previous_rho, rho = all_lanes, rho, zero
        for row in rows:
            error, row_values = simd.load(z, row * width, lanes), simd.load(x, row * width, lanes)
            rho = simd.add(rho, simd.multiply(error, simd.load(residual, row * width, lanes)))
            within_tolerance &= compare_to_tolerance(
                error, row_values, simd.load(absolute_tolerances, row * stride, lanes), relative
            )
        conjugate_lanes = active_lanes
        active_lanes = (
            (all_lanes if is_restart else active_lanes)
            & ~within_tolerance
            & simd.less(rho, infinity)
        )
        if is_restart:
            converged, restarts = within_tolerance, restarts + 1
            if not active_lanes or restarts > MAX_RESTARTS:
                break
        if not active_lanes:
            continue
        beta = simd.divide(rho, previous_rho)
        for row in rows:
            error = simd.load(z, row * width, lanes)
            momentum = simd.multiply(beta, simd.load(direction, row * width, lanes))
            simd.store(
                direction,
                row * width,
                simd.select(conjugate_lanes, simd.add(error, momentum), error),
            )
        curvature = zero
        for row in rows:
            change = compute_residual_row(laplacian, weights, lanes, direction, row)
            simd.store(z, row * width, change)
            row_values = simd.load(direction, row * width, lanes)
            curvature = simd.subtract(curvature, simd.multiply(row_values, change))
        active_lanes &= simd.less(zero, curvature)
        alpha = simd.select(active_lanes, simd.divide(rho, curvature), zero)
        for row in rows:
            offset = row * width
            update = simd.multiply(alpha, simd.load(direction, offset, lanes))
            simd.store(x, offset, simd.add(simd.load(x, offset, lanes), update))
            change = simd.multiply(alpha, simd.load(z, offset, lanes))
            simd.store(residual, offset, simd.add(simd.load(residual, offset, lanes), change))
        if factor.exact and restarts == 1:
            # An exact factor converges in one step, so check the true residual next.
            active_lanes = 0
    return converged
