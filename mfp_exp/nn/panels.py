"""Products of a constant wide matrix with a narrow one, on the CPU.

BLAS repacks the wide matrix on every call, which at 16 to 64 outputs costs as much as the
arithmetic. Here it is packed once, as panels of `PANEL_WIDTH` columns that are read in order.
"""

import numpy as np
import scipy.sparse as sp
from numba import njit

from mfp_exp.utils import simd
from mfp_exp.utils.threads import run_over_range

# Six rows of 16 accumulators use 12 of AVX2's 16 registers.
BLOCK_ROWS, BLOCK_COLUMNS = 6, 16
PANEL_WIDTH = 96
_CHUNK_ROWS = 48
_LANES, _PANEL_LANES = simd.make_lanes(BLOCK_COLUMNS), simd.make_lanes(PANEL_WIDTH)
# Below this many multiply-adds a second thread costs more than it saves.
_MIN_WORK_PER_THREAD = 4_000_000


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def allocate_panels(row_count: int, column_count: int) -> np.ndarray:
    """Return zeros of shape panel count x padded row count x `PANEL_WIDTH`."""
    return simd.aligned_zeros(
        -(-column_count // PANEL_WIDTH), _round_up(row_count, BLOCK_ROWS), PANEL_WIDTH
    )


def pack_product(aggregation: sp.csr_array, x: np.ndarray) -> np.ndarray:
    """Return the panels of Z = `aggregation @ x`, for m x N `aggregation` and N x d `x`."""
    panels = allocate_panels(aggregation.shape[0], x.shape[1])
    used_mask = np.bincount(aggregation.indices, minlength=len(x)) > 0
    local_indices = (used_mask.cumsum() - 1).astype(np.int32)[aggregation.indices]
    csr_arguments = (
        aggregation.indptr.astype(np.int64),
        local_indices,
        aggregation.data.astype(np.float32),
        np.flatnonzero(used_mask),
    )
    run_over_range(
        lambda start, stop: _pack_kernel(*csr_arguments, x, panels, start, stop),
        len(panels),
        grain=_MIN_WORK_PER_THREAD // (PANEL_WIDTH * max(1, aggregation.nnz)) + 1,
    )
    return panels


def multiply(panels: np.ndarray, row_count: int, weight: np.ndarray) -> np.ndarray:
    """Return the row_count x k product `Z[:row_count] @ weight`, where `panels` holds Z."""
    right = _pad_columns(weight)
    out = simd.aligned_zeros(_round_up(row_count, BLOCK_ROWS), right.shape[1])
    run_over_range(
        lambda start, stop: _multiply_kernel(
            panels, right, out, start * BLOCK_ROWS, stop * BLOCK_ROWS
        ),
        len(out) // BLOCK_ROWS,
        grain=_MIN_WORK_PER_THREAD // (BLOCK_ROWS * right.size) + 1,
    )
    return out[:row_count, : weight.shape[1]]


def multiply_transposed(panels: np.ndarray, column_count: int, gradient: np.ndarray) -> np.ndarray:
    """Return the column_count x k product `Z[:len(gradient)].T @ gradient`."""
    right = _pad_columns(gradient)
    out = simd.aligned_zeros(len(panels) * PANEL_WIDTH, right.shape[1])
    run_over_range(
        lambda start, stop: _multiply_transposed_kernel(
            panels, column_count, right, out, start, stop
        ),
        len(panels),
        grain=_MIN_WORK_PER_THREAD // (PANEL_WIDTH * right.size) + 1,
    )
    return out[:column_count, : gradient.shape[1]]


def _pad_columns(matrix: np.ndarray) -> np.ndarray:
    if matrix.shape[1] % BLOCK_COLUMNS == 0:
        return np.ascontiguousarray(matrix)
    padded = simd.aligned_zeros(len(matrix), _round_up(matrix.shape[1], BLOCK_COLUMNS))
    padded[:, : matrix.shape[1]] = matrix
    return padded


@njit(cache=True, nogil=True)
def _pack_kernel(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    nodes: np.ndarray,
    x: np.ndarray,
    panels: np.ndarray,
    start: int,
    stop: int,
) -> None:
    # A panel's columns are copied out first, as rows of a wide `x` are memory pages apart.
    panel_input = np.zeros((len(nodes), PANEL_WIDTH), np.float32)
    for panel in range(start, stop):
        used_columns = min(PANEL_WIDTH, x.shape[1] - panel * PANEL_WIDTH)
        panel_input[:, used_columns:] = 0
        for index, node in enumerate(nodes):
            for column in range(used_columns):
                panel_input[index, column] = x[node, np.uint64(panel * PANEL_WIDTH + column)]
        for row in range(len(indptr) - 1):
            total = simd.splat(0, _PANEL_LANES)
            for edge in range(indptr[row], indptr[row + 1]):
                neighbour = simd.load(
                    panel_input, simd.load_element(indices, edge) * PANEL_WIDTH, _PANEL_LANES
                )
                total = simd.add_scaled(total, simd.load_element(weights, edge), neighbour)
            simd.store(panels, (panel * panels.shape[1] + row) * PANEL_WIDTH, total)


@njit(forceinline=True)
def _add_block(
    left: np.ndarray,
    left_offset: int,
    row_stride: int,
    depth_stride: int,
    right: np.ndarray,
    right_offset: int,
    out: np.ndarray,
    out_offset: int,
    depth: int,
    prefetch_offset: int,
) -> None:
    """Add `depth` outer products to a 6 x 16 block of `out`, prefetching `left` for each."""
    stride = right.shape[1]
    sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = simd.splat(0, _LANES)
    for _ in range(depth):
        simd.prefetch(left, prefetch_offset)
        row = simd.load(right, right_offset, _LANES)
        sum0 = simd.add_scaled(sum0, simd.load_element(left, left_offset), row)
        sum1 = simd.add_scaled(sum1, simd.load_element(left, left_offset + row_stride), row)
        sum2 = simd.add_scaled(sum2, simd.load_element(left, left_offset + 2 * row_stride), row)
        sum3 = simd.add_scaled(sum3, simd.load_element(left, left_offset + 3 * row_stride), row)
        sum4 = simd.add_scaled(sum4, simd.load_element(left, left_offset + 4 * row_stride), row)
        sum5 = simd.add_scaled(sum5, simd.load_element(left, left_offset + 5 * row_stride), row)
        left_offset += depth_stride
        right_offset += stride
        prefetch_offset += BLOCK_ROWS
    for total in (sum0, sum1, sum2, sum3, sum4, sum5):
        simd.store(out, out_offset, simd.add(total, simd.load(out, out_offset, _LANES)))
        out_offset += stride


@njit(cache=True, nogil=True)
def _multiply_kernel(
    panels: np.ndarray, right: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    height, width = panels.shape[1], right.shape[1]
    for panel in range(len(panels)):
        depth = min(PANEL_WIDTH, len(right) - panel * PANEL_WIDTH)
        for row in range(start, stop, BLOCK_ROWS):
            left_offset = (panel * height + row) * PANEL_WIDTH
            for first_column in range(0, width, BLOCK_COLUMNS):
                right_offset, out_offset = (
                    panel * PANEL_WIDTH * width + first_column,
                    row * width + first_column,
                )
                prefetch_offset = left_offset + 2 * BLOCK_ROWS * PANEL_WIDTH
                _add_block(
                    panels,
                    left_offset,
                    PANEL_WIDTH,
                    1,
                    right,
                    right_offset,
                    out,
                    out_offset,
                    depth,
                    prefetch_offset,
                )


@njit(cache=True, nogil=True)
def _multiply_transposed_kernel(
    panels: np.ndarray, column_count: int, right: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    height, width = panels.shape[1], right.shape[1]
    for panel in range(start, stop):
        used_columns = min(PANEL_WIDTH, column_count - panel * PANEL_WIDTH)
        for row in range(0, len(right), _CHUNK_ROWS):
            left_offset, depth = (
                (panel * height + row) * PANEL_WIDTH,
                min(_CHUNK_ROWS, len(right) - row),
            )
            for first_column in range(0, width, BLOCK_COLUMNS):
                right_offset = row * width + first_column
                for column in range(0, used_columns, BLOCK_ROWS):
                    out_offset = (panel * PANEL_WIDTH + column) * width + first_column
                    prefetch_offset = left_offset + _CHUNK_ROWS * (PANEL_WIDTH + column)
                    _add_block(
                        panels,
                        left_offset + column,
                        1,
                        PANEL_WIDTH,
                        right,
                        right_offset,
                        out,
                        out_offset,
                        depth,
                        prefetch_offset,
                    )
