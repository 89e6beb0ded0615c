"""Harmonic imputation on a directed graph: a missing value is the mean over incoming edges.

With W the row-normalised weights, that is (I - W)x = 0 on the missing entries. The matrix is not
symmetric, and a small residual may hide a large error, so the error of every solution is bounded.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.linalg import LinearOperator, bicgstab, spilu

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.errors import InputError
from mfp_exp.propagation.hops import compute_hop_distances

# The error allowed in an imputed value, relative to its column's range.
TOLERANCE = 1e-6
MAX_STEPS = 300


def impute_directed_harmonic(x: torch.Tensor, adjacency: Adjacency, along: float) -> torch.Tensor:
    """Impute the NaNs of `x`. An entry that no observed value reaches gets the column mean, or 0.

    Args:
        x: Shape (nodes, columns), with NaN for a missing value.
        adjacency: A directed graph.
        along: The weight of propagation along an edge. Against it, the weight is 1 - `along`.

    Returns:
        An imputed copy of `x`, with its dtype and device.

    Raises:
        InputError: If the error cannot be bounded by `TOLERANCE`.
    """
    out = x.detach().to("cpu", torch.float64, copy=True).numpy()
    transition = adjacency.mix_directions(along).without_loops.to_scipy(
        row_power=-1, dtype=np.float64
    )
    # A search moves from a row to its entries, and values move the other way.
    reversed_flow = adjacency.mix_directions(1 - along)
    columns_by_pattern: dict[bytes, list[int]] = {}
    for column, values in enumerate(out.T):
        columns_by_pattern.setdefault(np.packbits(np.isnan(values)).tobytes(), []).append(column)
    for columns in columns_by_pattern.values():
        observed_mask = ~np.isnan(out[:, columns[0]])
        if not observed_mask.any():
            out[:, columns] = 0
            continue
        reachable_mask = (
            compute_hop_distances(torch.from_numpy(observed_mask[:, None]), reversed_flow)[:, 0]
            .isfinite()
            .numpy()
        )
        missing_indices = np.flatnonzero(reachable_mask & ~observed_mask)
        # Halved, as high - low may overflow.
        halved = out[:, columns] / 2
        low, high = halved[observed_mask].min(0), halved[observed_mask].max(0)
        scaled = (halved - low) / np.where(high > low, high - low, 1)
        scaled[~reachable_mask], scaled[missing_indices] = scaled[observed_mask].mean(0), 0
        if len(missing_indices):
            rows = transition[missing_indices]
            scaled[missing_indices] = _solve_with_error_bound(
                sp.eye_array(len(missing_indices)) - rows[:, missing_indices], rows @ scaled
            )
        out[np.ix_(~observed_mask, columns)] = 2 * (
            low + scaled[~observed_mask] * (high - low)
        ).clip(low, high)
    return torch.from_numpy(out).to(x.device, x.dtype)


def _solve_with_error_bound(matrix: sp.csr_array, right_sides: np.ndarray) -> np.ndarray:
    """Solve `matrix` @ x = `right_sides`, shape (rows, columns), to within `TOLERANCE`.

    The inverse has no negative entry. So if `matrix` @ t >= 1/2 everywhere, no error exceeds 2
    max(t) times the largest residual: t bounds the expected hitting time of an observed node.
    """
    for preconditioner in _iter_preconditioners(matrix):
        hitting_times = _run_bicgstab(0.5, matrix, np.ones(len(right_sides)), preconditioner)
        if hitting_times is None:
            continue
        solutions = []
        for right_side in right_sides.T:
            if (
                values := _run_bicgstab(
                    TOLERANCE / 2 / hitting_times.max(), matrix, right_side, preconditioner
                )
            ) is None:
                break
            solutions.append(values)
        else:
            return np.column_stack(solutions)
    raise InputError(
        "directed harmonic imputation did not converge, because some missing values are too "
        "weakly connected to the observed ones: set flow to both, or directed to false"
    )


def _run_bicgstab(
    max_residual: float,
    matrix: sp.csr_array,
    right_side: np.ndarray,
    preconditioner: LinearOperator | None,
) -> np.ndarray | None:
    """Return BiCGSTAB's solution, or None if its largest residual exceeds `max_residual`."""
    # A dense initial guess, as a sparse first residual makes BiCGSTAB break down.
    solution = np.random.default_rng(0).random(len(right_side))
    with np.errstate(all="ignore"):
        solution = bicgstab(
            matrix,
            right_side,
            solution,
            rtol=0,
            atol=max_residual / 2,
            maxiter=MAX_STEPS,
            M=preconditioner,
        )[0]
        rounding = 4 * np.finfo(float).eps * np.abs(solution).max()
        return (
            solution
            if np.abs(matrix @ solution - right_side).max() + rounding <= max_residual
            else None
        )


def _iter_preconditioners(matrix: sp.csr_array) -> Iterator[LinearOperator | None]:
    """Yield None, which suffices on a fast-mixing graph, then ever more exact ILU factors."""
    yield None
    for drop_tolerance in (1e-2, 1e-8):
        try:
            factor = spilu(sp.csc_matrix(matrix), drop_tolerance, 20, diag_pivot_thresh=0)
        except RuntimeError:
            # Rounding made it singular.
            continue
        yield LinearOperator(matrix.shape, factor.solve, dtype=np.float64)
