"""Benchmark `impute` against SciPy's direct solver and pyamg. All three start from the edge list.

Times are CPU time on one thread. pyamg comes with the `benchmark` extra.
"""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyamg
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.sparse.linalg import LinearOperator, cg, splu
from threadpoolctl import threadpool_limits

from mfp_exp import impute
from mfp_exp.propagation.harmonic import TOLERANCE
from scripts.measure import compute_geometric_mean, print_table

# Calls are timed in batches of at least this duration, as the CPU clock may tick only every 4 ms.
BATCH_SECONDS = 0.1
# Batches are repeated up to this total duration, and the fastest one counts.
REPEAT_SECONDS = 0.4
MAX_AMG_ITERATIONS = 100

Solver = Callable[[sp.csr_array, np.ndarray], np.ndarray]
"""Solves a system for right-hand sides of shape (rows, columns)."""


def build_mesh(*sides: int) -> np.ndarray:
    ids = np.arange(math.prod(sides)).reshape(sides)
    axis_views = (np.moveaxis(ids, axis, 0) for axis in range(len(sides)))
    return np.hstack([np.stack([view[:-1].ravel(), view[1:].ravel()]) for view in axis_views])


def build_tree(node_count: int) -> np.ndarray:
    children = np.arange(1, node_count)
    return np.stack([children, np.random.default_rng(0).integers(children)])


def build_roads(side: int) -> np.ndarray:
    """Return a random spanning tree of a mesh, and a fifth of its other edges."""
    edges = build_mesh(side, side)
    lengths = np.random.default_rng(0).uniform(1, 2, edges.shape[1])
    spanning = minimum_spanning_tree(sp.csr_array((lengths, tuple(edges)), shape=(side**2,) * 2))
    keep_mask = (spanning[*edges] > 0) | (np.random.default_rng(1).random(edges.shape[1]) < 0.2)
    return edges[:, keep_mask]


def build_social(node_count: int) -> np.ndarray:
    """Return a connected graph whose degrees follow a power law with a mean of about 10."""
    rng, popularity = np.random.default_rng(0), np.arange(1, node_count + 1) ** (-2 / 3)
    extra_edges = rng.choice(node_count, (2, 4 * node_count), p=popularity / popularity.sum())
    edges = rng.permutation(node_count)[np.hstack([build_tree(node_count), extra_edges])]
    return np.unique(np.sort(edges[:, edges[0] != edges[1]], axis=0), axis=1)


def build_ruge_stuben(system: sp.csr_array) -> LinearOperator:
    """Return the fastest pyamg preconditioner on meshes. Uneven weights need its second pass."""
    return pyamg.ruge_stuben_solver(
        system,
        CF=("RS", {"second_pass": True}),
        presmoother=("gauss_seidel", {"sweep": "forward"}),
        postsmoother=("gauss_seidel", {"sweep": "backward"}),
        max_coarse=300,
        coarse_solver="splu",
    ).aspreconditioner()


def build_aggregation(system: sp.csr_array) -> LinearOperator:
    """Return the fastest one on social graphs, where smoothing makes the coarse levels dense."""
    return pyamg.smoothed_aggregation_solver(
        system,
        symmetry="symmetric",
        smooth=None,
        improve_candidates=None,
        max_coarse=300,
        coarse_solver="splu",
    ).aspreconditioner()


class Case(NamedTuple):
    name: str
    edges: np.ndarray
    observed_count: int
    """2 selects the first node and the last."""
    column_count: int = 1
    pattern_count: int = 1
    weight_decades: int = 0
    build_amg: Callable[[sp.csr_array], LinearOperator] = build_ruge_stuben


def build_cases() -> list[Case]:
    social = partial(Case, "social of 3,000", build_social(3000), 30, build_amg=build_aggregation)
    return [
        Case("path of 100", build_mesh(100), 2),
        Case("path of 100,000", build_mesh(100_000), 2),
        Case("path of 60,001", build_mesh(60_001), 60, weight_decades=6),
        Case("path of 20,000", build_mesh(20_000), 200, column_count=16, pattern_count=16),
        Case("path of 1,000,000", build_mesh(1_000_000), 500_000),
        Case("10 x 10", build_mesh(10, 10), 10),
        Case("50 x 50", build_mesh(50, 50), 25),
        Case("400 x 400", build_mesh(400, 400), 160),
        Case("400 x 400", build_mesh(400, 400), 160, weight_decades=6),
        Case("400 x 400", build_mesh(400, 400), 16_000),
        Case("400 x 400", build_mesh(400, 400), 80_000),
        Case("400 x 400", build_mesh(400, 400), 144_000),
        Case("200 x 200", build_mesh(200, 200), 40, column_count=16),
        Case("200 x 200", build_mesh(200, 200), 40, column_count=64),
        Case("200 x 200", build_mesh(200, 200), 20_000, column_count=64),
        Case("200 x 200", build_mesh(200, 200), 36_000, column_count=64),
        Case("100 x 100", build_mesh(100, 100), 10, column_count=16, pattern_count=16),
        Case("100 x 100", build_mesh(100, 100), 5000, column_count=16, pattern_count=16),
        Case("25 x 25 x 25", build_mesh(25, 25, 25), 16),
        Case("tree of 100,000", build_tree(100_000), 100),
        Case("roads of 90,000", build_roads(300), 90),
        Case("roads of 40,000", build_roads(200), 40, column_count=64),
        social(),
        social(column_count=64),
        social(column_count=16, pattern_count=16),
    ]


def impute_with(solve: Solver, x: np.ndarray, case: Case, weights: np.ndarray | None) -> np.ndarray:
    """Impute `x`, shape (nodes, columns), with one call of `solve` per missing pattern."""
    weights = np.ones(case.edges.shape[1]) if weights is None else weights
    # pyamg requires 32-bit indices.
    directed = sp.csr_array((weights, tuple(case.edges.astype(np.int32))), shape=(len(x),) * 2)
    adjacency, out = directed + directed.T, x.copy()
    for block in np.hsplit(out, case.pattern_count):
        missing_mask = np.isnan(block[:, 0])
        rows = adjacency[missing_mask]
        system = sp.diags_array(rows.sum(axis=1), format="csr") - rows[:, missing_mask]
        block[missing_mask] = solve(system, rows @ np.nan_to_num(block))
    return out


def solve_with_superlu(system: sp.csr_array, right_sides: np.ndarray) -> np.ndarray:
    """Factorize once, with SuperLU's fastest settings for a sparse symmetric matrix."""
    return splu(system.T, "MMD_AT_PLUS_A", 0, 1, 1, {"SymmetricMode": True}).solve(right_sides)


def solve_with_amg(
    case: Case, iteration_count: int, system: sp.csr_array, right_sides: np.ndarray
) -> np.ndarray:
    """Build one hierarchy, and run `iteration_count` steps of conjugate gradients per column."""
    solve = partial(cg, system, rtol=1e-15, maxiter=iteration_count, M=case.build_amg(system))
    return np.column_stack([solve(right_side)[0] for right_side in right_sides.T])


def count_amg_iterations(x: np.ndarray, case: Case, weights: np.ndarray | None) -> int:
    """Return the fewest steps that bring the first column within `impute`'s tolerance.

    The true error decides, so pyamg pays for neither a convergence test nor a safety margin.
    """
    errors = []

    def record_errors(system: sp.csr_array, right_sides: np.ndarray) -> np.ndarray:
        expected = solve_with_superlu(system, right_sides)
        cg(
            system,
            right_sides[:, 0],
            rtol=1e-15,
            maxiter=MAX_AMG_ITERATIONS,
            M=case.build_amg(system),
            callback=lambda actual: errors.append(np.abs(actual / expected[:, 0] - 1).max()),
        )
        return expected

    impute_with(record_errors, x[:, :1], case._replace(pattern_count=1), weights)
    converged = np.flatnonzero(np.array(errors) <= TOLERANCE["float64"])
    return int(converged[0]) + 1 if len(converged) else len(errors)


def measure_seconds(call: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    """Return the CPU seconds per call in the fastest batch, and the result of a call."""
    deadline, seconds = time.process_time() + REPEAT_SECONDS, math.inf
    while (started := time.process_time()) < deadline:
        call_count = 0
        while (elapsed := time.process_time() - started) < BATCH_SECONDS:
            result, call_count = call(), call_count + 1
        seconds = min(seconds, elapsed / call_count)
    return seconds, result


def compare_solvers(case: Case) -> dict[str, Any]:
    rng, node_count = np.random.default_rng(0), case.edges.max() + 1
    x, count = np.full((node_count, case.column_count), np.nan), case.observed_count
    for block in np.hsplit(x, case.pattern_count):
        observed = [0, -1] if count == 2 else rng.choice(node_count, count, replace=False)
        block[observed] = rng.uniform(18, 80, (count, block.shape[1]))
    decades = case.weight_decades
    weights = np.power(10, -decades * rng.random(case.edges.shape[1])) if decades else None
    run_impute = partial(impute, x, case.edges, edge_weight=weights)
    run_impute()  # Compiles or loads the kernels.
    solve_amg = partial(solve_with_amg, case, count_amg_iterations(x, case, weights))
    seconds, imputed = measure_seconds(run_impute)
    lu_seconds, expected = measure_seconds(
        partial(impute_with, solve_with_superlu, x, case, weights)
    )
    amg_seconds, amg_imputed = measure_seconds(partial(impute_with, solve_amg, x, case, weights))
    return {
        "graph": case.name + (f", weights 1e-{decades} to 1" if decades else ""),
        "observed": f"{count:,}",
        "columns": case.column_count,
        "missing patterns": case.pattern_count,
        "impute ms": 1000 * seconds,
        "splu ms": 1000 * lu_seconds,
        "pyamg ms": 1000 * amg_seconds,
        "impute vs splu": f"{np.abs(imputed / expected - 1).max():.0e}",
        "pyamg vs splu": f"{np.abs(amg_imputed / expected - 1).max():.0e}",
    }


def main() -> None:
    torch.set_num_threads(1)
    with threadpool_limits(1):
        rows = [compare_solvers(case) for case in build_cases()]
    speedups = (
        f"{compute_geometric_mean([row[f'{name} ms'] / row['impute ms'] for row in rows]):.1f}x "
        f"{name}"
        for name in ("splu", "pyamg")
    )
    print_table(f"Harmonic imputation, geometric mean speedup: {', '.join(speedups)}", rows)


if __name__ == "__main__":
    main()
