"""Compiled loops over one tile: a few columns of every node, in the layout's row order.

A tile stores U = D^-1/2 H, for which H <- ÂH is the neighbourhood mean U <- D^-1 A U. An unweighted
graph then needs no edge values. Each column is one SIMD lane, and bit c of `clamped_bits[row]` is
set if column c is clamped to its observed value.
"""

from typing import Any

import numpy as np
from numba import njit

from mfp_exp.data.layout import Layout
from mfp_exp.propagation.keyed_random import bits_to_normal, bits_to_uniform, hash_bits
from mfp_exp.utils import simd

_kernel = njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
_LINE_LANES = simd.make_lanes(simd.LINE_FLOATS)
_NODES_AHEAD, _STREAM_AHEAD = 8, 400


@_kernel
def initialize_tile(
    tile: np.ndarray,
    clamped_bits: np.ndarray,
    x: np.ndarray,
    columns: Any,
    rank: np.ndarray,
    sqrt_degree: np.ndarray,
    keys: np.ndarray,
    added: np.ndarray | None,
    keep_probability: float,
    mu: np.float32,
    sigma: np.float32,
    start: int,
    stop: int,
) -> None:
    """Initialize nodes `start` to `stop`: sampled observed values, and noise elsewhere.

    Writes `tile`, shape (nodes, width), and `clamped_bits`, shape (nodes,), in the order of `rank`.
    """
    sources = columns.sources
    noise_keys, sample_keys = columns.noise.columns, columns.sample.columns
    column_count = len(sources)
    # Hashing has a loop of its own because it vectorises, and the table look-ups do not.
    hashes = np.empty(column_count, np.uint32)
    contiguous = column_count % simd.LINE_FLOATS == 0 and x.strides[1] == 4
    for lane in range(column_count):
        contiguous &= sources[lane] == sources[0] + lane
    for node in range(start, stop):
        _prefetch_node(x, sources[0], column_count, tile, rank, node)
        row, inverse_sqrt_degree = rank[node], np.float32(1) / sqrt_degree[node]
        if sigma and (added is None or not added[node]):
            node_key = hash_bits(keys[node] ^ columns.noise.salt)
            for lane in range(column_count):
                hashes[lane] = hash_bits(node_key ^ noise_keys[lane])
            for lane in range(column_count):
                tile[row, lane] = (mu + sigma * bits_to_normal(hashes[lane])) * inverse_sqrt_degree
        else:
            for lane in range(column_count):
                tile[row, lane] = mu * inverse_sqrt_degree
        node_key = hash_bits(keys[node] ^ columns.sample.salt)
        row_bits, observed_bits = np.uint64(0), 0
        if contiguous:
            for lane in range(0, column_count, simd.LINE_FLOATS):
                line = simd.load(x, _compute_offset(x, node, sources[lane]), _LINE_LANES)
                observed_bits |= simd.is_not_nan(line) << lane
        else:
            for lane in range(column_count):
                observed_bits |= (not np.isnan(x[node, np.uint64(sources[lane])])) << lane
        while observed_bits:
            lane = simd.count_trailing_zeros(observed_bits)
            observed_bits &= observed_bits - 1
            if (
                keep_probability == 1
                or bits_to_uniform(hash_bits(node_key ^ sample_keys[lane])) < keep_probability
            ):
                tile[row, lane] = x[node, np.uint64(sources[lane])] * inverse_sqrt_degree
                row_bits |= np.uint64(1) << np.uint64(lane)
        clamped_bits[row] = row_bits


@_kernel
def list_clamped_indices(clamped_bits: np.ndarray, width: int) -> np.ndarray | None:
    """Return the flat tile indices of the clamped entries, or None if bitmasks are faster."""
    flat_indices, count = np.empty(len(clamped_bits) // 2 + width, np.int64), 0
    for row in range(len(clamped_bits)):
        row_bits = np.int64(clamped_bits[row])
        while row_bits:
            flat_indices[count] = row * width + simd.count_trailing_zeros(row_bits)
            row_bits, count = row_bits & row_bits - 1, count + 1
        if count > len(clamped_bits) // 2:
            return None
    return flat_indices[:count]


@_kernel
def apply_tile_steps(
    source: np.ndarray,
    target: np.ndarray,
    clamped_bits: np.ndarray,
    clamped_indices: np.ndarray,
    layout: Layout,
    weights: np.ndarray | None,
    multipliers: np.ndarray | None,
    prefetch_distance: int | None,
    lanes: tuple[bool, ...],
    steps: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Apply the weights `steps` (see `chebyshev`) to rows `start` to `stop`.

    `source` and `target` swap after each step. The clamped entries are given by `clamped_bits`, or
    by `clamped_indices` if that is empty.
    """
    indptr, indices, scale = layout.indptr, layout.indices, layout.scale
    width = len(lanes)
    first, last = (
        np.searchsorted(clamped_indices, start * width),
        np.searchsorted(clamped_indices, stop * width),
    )
    for mean_weight in steps:
        previous_weight = np.float32(1) - mean_weight
        edge = indptr[start]
        for row in range(start, stop):
            total = simd.splat(0, lanes)
            end = simd.load_element(indptr, row + 1)
            if prefetch_distance is not None:
                simd.prefetch_once(indices, edge + _STREAM_AHEAD)
            while edge < end:
                if prefetch_distance is not None:
                    prefetch_offset = simd.load_element(indices, edge + prefetch_distance) * width
                    for line in range(0, width, simd.LINE_FLOATS):
                        simd.prefetch(source, prefetch_offset + line)
                neighbour = simd.load(source, simd.load_element(indices, edge) * width, lanes)
                if weights is None:
                    total = simd.add(total, neighbour)
                else:
                    total = simd.add_scaled(total, simd.load_element(weights, edge), neighbour)
                edge += 1
            total = simd.multiply(
                total, simd.splat(mean_weight * simd.load_element(scale, row), lanes)
            )
            if previous_weight:
                total = simd.add_scaled(
                    total, previous_weight, simd.load(target, row * width, lanes)
                )
            if multipliers is not None:
                total = simd.multiply(total, simd.load(multipliers, row * width, lanes))
            # The previous step preserved the clamped values.
            row_bits = simd.load_element(clamped_bits, row) if len(clamped_bits) else np.uint64(0)
            if row_bits:
                total = simd.select(row_bits, simd.load(source, row * width, lanes), total)
            simd.store(target, row * width, total)
        flat_source, flat_target = source.reshape(-1), target.reshape(-1)
        for flat_index in clamped_indices[first:last]:
            flat_target[np.uint64(flat_index)] = flat_source[np.uint64(flat_index)]
        source, target = target, source


@_kernel
def finalize_tile(
    tile: np.ndarray,
    clamped_bits: np.ndarray,
    x: np.ndarray,
    sources: np.ndarray,
    rank: np.ndarray,
    sqrt_degree: np.ndarray,
    out: np.ndarray,
    first_column: int,
    accumulate: bool,
    start: int,
    stop: int,
) -> None:
    """Write H to `out` from `first_column` on. Clamped entries are copied exactly from `x`."""
    column_count = len(sources)
    values = np.empty(column_count, np.float32)
    for node in range(start, stop):
        _prefetch_node(out, first_column, column_count, tile, rank, node)
        row = rank[node]
        for lane in range(column_count):
            values[lane] = tile[row, lane] * sqrt_degree[node]
        row_bits = np.int64(clamped_bits[row])
        while row_bits:
            lane = simd.count_trailing_zeros(row_bits)
            row_bits &= row_bits - 1
            values[lane] = x[node, sources[lane]]
        if accumulate:
            for lane in range(column_count):
                values[lane] += out[node, np.uint64(first_column + lane)]
        for lane in range(column_count):
            out[node, np.uint64(first_column + lane)] = values[lane]


@njit(forceinline=True)
def _prefetch_node(
    matrix: np.ndarray,
    first_column: int,
    column_count: int,
    tile: np.ndarray,
    rank: np.ndarray,
    node: int,
) -> None:
    """Prefetch a later node's columns of `matrix` and its row of `tile`."""
    later_node = min(node + _NODES_AHEAD, len(rank) - 1)
    for lane in range(0, column_count + simd.LINE_FLOATS - 1, simd.LINE_FLOATS):
        simd.prefetch(matrix, _compute_offset(matrix, later_node, first_column + lane))
    for lane in range(0, column_count, simd.LINE_FLOATS):
        simd.prefetch(tile, _compute_offset(tile, rank[later_node], lane))


@njit(inline="always")
def _compute_offset(matrix: np.ndarray, row: int, column: int) -> int:
    return (row * matrix.strides[0] + column * matrix.strides[1]) >> 2
