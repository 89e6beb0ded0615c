"""Harmonic imputation: each missing value is the weighted mean of its neighbours' values.

That is Lx = 0 on the missing entries, solved by conjugate gradients. Where a random walk soon hits
an observed node, as in a social graph, the preconditioner is Gauss-Seidel. On paths, on meshes and
across small weights, it is an approximate Cholesky factor. Many columns with the same missing
pattern on a planar graph share an exact factor, and take one step.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.errors import InputError
from mfp_exp.propagation import missing_pattern
from mfp_exp.propagation.cholesky import Factor, factorise
from mfp_exp.propagation.conjugate_gradients import solve_with_factor
from mfp_exp.propagation.exact_factor import factorise_exactly
from mfp_exp.propagation.gauss_seidel import solve_with_gauss_seidel
from mfp_exp.propagation.laplacian import WIDTHS, Laplacian, build_laplacian, count_interior_entries
from mfp_exp.propagation.scaling import BlockLocation, fit_column_scaling, read_lanes, write_lanes
from mfp_exp.utils import simd
from mfp_exp.utils.threads import get_thread_count, run_on_threads

# The error allowed in an imputed value, relative to its magnitude plus its column's unit.
TOLERANCE = {"float32": 1e-6, "float64": 1e-7}
# Up to this many edges, factorizing costs less than trying Gauss-Seidel first.
SMALL_SYSTEM_EDGES = 5000
# Up to this mean degree the missing nodes are nearly a forest, whose factor is exact.
MAX_FOREST_DEGREE = 2.1
# From this many adjacent columns with the same missing pattern, an exact factor may save time.
MIN_SHARED_COLUMNS = 12
# If at most this fraction of the nodes have a missing value, extracting their subgraph saves time.
MAX_SUBGRAPH_FRACTION = 0.25
# Each thread solves a block of columns. More than two blocks total at most this many entries.
MAX_CONCURRENT_ENTRIES = 2**25


def impute_harmonic(x: torch.Tensor, adjacency: Adjacency) -> torch.Tensor:
    """Impute the NaNs of `x` by harmonic interpolation, on the CPU.

    Unlike FP this does not scale values with degree, so they stay within their column's observed
    range. A component with no observed value gets the column's mean, and an empty column 0.

    Args:
        x: Shape (nodes, columns), with NaN for a missing value.
        adjacency: A symmetric graph.

    Returns:
        An imputed copy of `x`, with its dtype and device.

    Raises:
        InputError: If the solver does not converge, or a factor exceeds the available memory.
    """
    if not x.numel():
        return x.detach().clone()
    values = x.detach().to("cpu", torch.promote_types(x.dtype, torch.float32)).numpy()
    out = np.array(values, order="C")
    incomplete_mask, pattern_changes = missing_pattern.scan_missing(out)
    if np.count_nonzero(incomplete_mask) <= MAX_SUBGRAPH_FRACTION * len(x):
        nodes, adjacency = missing_pattern.extract_neighbourhood(
            np.flatnonzero(incomplete_mask), adjacency
        )
    else:
        nodes = np.arange(len(x))
    laplacian, weights, width = build_laplacian(adjacency), adjacency.weights, WIDTHS[-1]
    components = missing_pattern.label_components(adjacency.indptr, adjacency.indices)
    max_threads = max(2, MAX_CONCURRENT_ENTRIES // (len(x) * width))
    unreachable_bits: list[int] = []

    def read_system(first_column: int, stop: int) -> tuple[np.ndarray, Laplacian]:
        location = BlockLocation(out, nodes, first_column)
        block, missing_bits, block_unreachable = missing_pattern.read_block(
            location, stop - first_column, components
        )
        unreachable_bits.append(block_unreachable)
        return block, laplacian.with_missing(missing_bits)

    def impute_columns(start: int, stop: int, factor: Factor | None) -> None:
        block_starts = range(start, stop, width)
        pending = iter(block_starts)

        def impute_pending_blocks(_thread: int) -> None:
            for first_column in pending:
                block, system = read_system(first_column, min(first_column + width, stop))
                if len(system.rows):
                    _impute_block(
                        BlockLocation(out, nodes, first_column), block, system, weights, factor
                    )

        run_on_threads(
            impute_pending_blocks, min(get_thread_count(), len(block_starts), max_threads)
        )

    imputed_count = 0
    pattern_boundaries = [0, *(np.flatnonzero(pattern_changes) + 1).tolist(), x.shape[1]]
    for start, stop in itertools.pairwise(pattern_boundaries):
        if stop - start >= MIN_SHARED_COLUMNS and (
            factor := factorise_exactly(read_system(start, start + 1)[1], weights, stop - start)
        ):
            impute_columns(imputed_count, start, None)
            impute_columns(start, stop, factor)
            imputed_count = stop
    impute_columns(imputed_count, x.shape[1], None)
    if any(unreachable_bits):
        missing_pattern.fill_with_means(out, values)
    return torch.from_numpy(out).to(x)


def _impute_block(
    target: BlockLocation,
    block: np.ndarray,
    laplacian: Laplacian,
    weights: np.ndarray | None,
    shared_factor: Factor | None,
) -> None:
    scaling, tolerance = fit_column_scaling(block), TOLERANCE[block.dtype.name]

    def load_columns(columns: np.ndarray) -> np.ndarray:
        width = next(width for width in WIDTHS if width >= len(columns))
        x = simd.aligned_zeros(len(block), width, dtype=np.float64)
        read_lanes(block, columns, scaling, x)
        return x

    columns, solved = np.arange(block.shape[1]), 0
    groups = list(_group_by_pattern(laplacian.missing_bits, columns))
    if not shared_factor and (steps := _compute_sweep_budget(laplacian, len(groups))):
        x = load_columns(columns)
        solved = solve_with_gauss_seidel(laplacian, weights, x, tolerance, steps)
        write_lanes(target, columns, scaling, x, laplacian.missing_bits, solved)
    for group in groups:
        if len(columns := group[solved >> group & 1 == 0]):
            x, all_lanes = load_columns(columns), 2 ** len(columns) - 1
            missing_bits = (laplacian.missing_bits >> int(columns[0]) & 1) * all_lanes
            system = laplacian.with_missing(missing_bits)
            factor = shared_factor or factorise(system, weights)
            if solve_with_factor(system, weights, factor, x, tolerance) & all_lanes != all_lanes:
                raise InputError(
                    "harmonic imputation did not converge: edge_weight spans too wide a range"
                )
            write_lanes(target, columns, scaling, x, missing_bits, all_lanes)


def _group_by_pattern(missing_bits: np.ndarray, columns: np.ndarray) -> Iterator[np.ndarray]:
    while len(columns):
        first_pattern = (missing_bits >> int(columns[0]) & 1) * 0xFFFF
        differs = np.bitwise_or.reduce(missing_bits ^ first_pattern) >> columns & 1
        yield columns[differs == 0]
        columns = columns[differs == 1]


def _compute_sweep_budget(laplacian: Laplacian, factor_count: int) -> int:
    """Return the Gauss-Seidel iterations that cost as much as `factor_count` factorizations."""
    if len(laplacian.indices) * factor_count <= SMALL_SYSTEM_EDGES:
        return 0
    forest_entries = MAX_FOREST_DEGREE * len(laplacian.rows)
    if factor_count == 1 and count_interior_entries(laplacian) <= forest_entries:
        return 0
    row_length = len(laplacian.indices) / np.count_nonzero(laplacian.degree)
    return min(1000, math.ceil(row_length**2 / 2 * factor_count))
