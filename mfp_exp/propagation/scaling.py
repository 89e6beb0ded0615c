"""Per-column scaling for the harmonic solver, so that one tolerance applies to every column."""

import math
from typing import NamedTuple

import numpy as np

from mfp_exp.propagation.laplacian import inlined, kernel

# The fraction of a column's nonzero values that may be smaller than its unit.
UNIT_QUANTILE = 0.01
# A unit is at most this many powers of 2 below the largest value.
MAX_EXPONENT_RANGE = 133


class BlockLocation(NamedTuple):
    """The location of a block within `matrix`: its row indices and its first column."""

    matrix: np.ndarray
    nodes: np.ndarray
    first_column: int


class ColumnScaling(NamedTuple):
    """Per-column statistics, each of shape (columns,). The solver uses (x - origin) / unit."""

    low: np.ndarray
    high: np.ndarray
    origin: np.ndarray
    """The point of [low, high] nearest 0, so that the shift increases no magnitude."""
    unit: np.ndarray
    """A low quantile of the distances from `origin`, which is robust to outliers."""


@inlined
def _get_exponent(value: float) -> int:
    """Return floor(log2 |value|), several times faster than `frexp`."""
    return int(np.float64(value).view(np.int64) >> 52 & 0x7FF) - 1023


@kernel
def fit_column_scaling(block: np.ndarray) -> ColumnScaling:
    """Return the scaling of each column of `block`, shape (nodes, columns), ignoring NaN."""
    width = block.shape[1]
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    for node in range(len(block)):
        for column in range(width):
            value = block[node, column]
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]
    origin, unit, max_exponent = np.empty(width), np.empty(width), np.empty(width, np.int64)
    for column in range(width):
        if low[column] > high[column]:
            low[column] = high[column] = 0
        origin[column] = min(max(0.0, low[column]), high[column])
        max_exponent[column] = _get_exponent(
            max(high[column] - origin[column], origin[column] - low[column])
        )
    # Missing values and zeros are counted in an extra last bin, as a branch would be mispredicted.
    counts, bin_indices = (
        np.zeros((MAX_EXPONENT_RANGE + 2, width), np.int32),
        np.empty(width, np.uint64),
    )
    for node in range(len(block)):
        for column in range(width):
            value = block[node, column]
            # A value at the origin is binned by its own magnitude: it may be the only small one.
            exponent = _get_exponent(value if value == origin[column] else value - origin[column])
            bin_index = min(MAX_EXPONENT_RANGE, max(0, max_exponent[column] - exponent))
            bin_indices[column] = bin_index if abs(value) > 0 else MAX_EXPONENT_RANGE + 1
        for column in range(width):
            counts[bin_indices[column], column] += 1
    for column in range(width):
        histogram = counts[:-1, column]
        remaining = UNIT_QUANTILE * histogram.sum()
        unit_bin = MAX_EXPONENT_RANGE
        while unit_bin and remaining >= histogram[unit_bin]:
            remaining -= histogram[unit_bin]
            unit_bin -= 1
        unit[column] = math.ldexp(1.0, max(max_exponent[column] - unit_bin, -1022))
    return ColumnScaling(low, high, origin, unit)


@kernel
def read_lanes(
    block: np.ndarray, columns: np.ndarray, scaling: ColumnScaling, x: np.ndarray
) -> None:
    """Scale `columns` of `block` into the first lanes of `x`, with 0 for a missing value."""
    origin, unit = scaling.origin, scaling.unit
    for node in range(len(block)):
        for lane in range(len(columns)):
            column = np.uint64(columns[lane])
            value = (block[node, column] - origin[column]) / unit[column]
            x[node, lane] = 0.0 if np.isnan(value) else value


@kernel
def write_lanes(
    target: BlockLocation,
    columns: np.ndarray,
    scaling: ColumnScaling,
    x: np.ndarray,
    missing_bits: np.ndarray,
    solved: int,
) -> None:
    """Unscale `x` into the missing entries of `target`, for the lanes in the bitmask `solved`.

    Lane i is column `columns[i]` of the block. Values are clipped to the column's observed range.
    """
    low, high, origin, unit = scaling
    out, nodes, first_column = target
    for node in range(len(x)):
        bits = missing_bits[node] & solved
        for lane in range(len(columns) if bits else 0):
            column = np.uint64(columns[lane])
            value = x[node, lane] * unit[column] + origin[column]
            value = min(max(value, low[column]), high[column])
            if bits >> lane & 1:
                out[np.uint64(nodes[node]), np.uint64(first_column) + column] = value
