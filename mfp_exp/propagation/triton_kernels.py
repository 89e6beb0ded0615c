"""The GPU version of `cpu_kernels`. `TRITON_INTERPRET=1` runs the kernels on the CPU, slowly.

A buffer has shape (tiles, nodes, `COLUMNS`), so a node's row of a tile is one cache line. Programs
run tile by tile, which keeps the gathered rows in L2. Bit c of `clamped_bits` is set if column c is
clamped.
"""

# Triton reads annotations as the types of its own language.
# ruff: noqa: ANN001, ANN201, ANN202
# mypy: allow-untyped-defs

import triton
import triton.language as tl

from mfp_exp.propagation import keyed_random

_FIRST, _SECOND = map(tl.constexpr, keyed_random.HASH_MULTIPLIERS)
_LEVELS, _UNIT = (
    tl.constexpr(len(keyed_random.NORMAL_QUANTILES)),
    tl.constexpr(float(keyed_random.UNIT)),
)
# Memory is fetched in sectors of this many floats.
_SECTOR = tl.constexpr(8)

# Otherwise Triton would recompile for sizes that are 1 or multiples of 16.
_SIZES = ["nodes", "width"]
_X = ["x", "x_row", "x_column"]


@triton.jit
def _hash_bits(bits):
    bits = (bits ^ (bits >> 16)) * _FIRST
    bits = (bits ^ (bits >> 15)) * _SECOND
    return bits ^ (bits >> 16)


@triton.jit
def _generate_bits(node_keys, keys, columns, column_mask):
    """Return 32 random bits per entry. `keys` contains a salt, and then each column's key."""
    salted = _hash_bits(node_keys ^ tl.load(keys))
    return _hash_bits(salted ^ tl.load(keys + 1 + columns, column_mask, 0))


@triton.jit
def _locate_patch(nodes, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Return this program's rows and columns, and the rows' indices across all tiles."""
    programs = tl.cdiv(nodes, ROWS)
    tile = (tl.program_id(0) // programs).to(tl.int64)
    rows = (tl.program_id(0) % programs).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    return rows, tile * COLUMNS + tl.arange(0, COLUMNS)[None, :], tile * nodes + rows


@triton.jit
def _unpack_bits(word, COLUMNS: tl.constexpr):
    return (word >> tl.arange(0, COLUMNS)[None, :]) & 1 != 0


@triton.jit(do_not_specialize=_SIZES + _X)
def initialize_tiles(
    buffer, clamped_bits, x, x_row, x_column, sources, sqrt_degree, node_keys, added, noise_keys,
    sample_keys, quantiles, keep, mu, sigma, nodes, width,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Initialize `buffer` with the sampled observed values, and noise elsewhere."""
    rows, columns, lines = _locate_patch(nodes, ROWS, COLUMNS)
    lanes, row_mask, column_mask = tl.arange(0, COLUMNS)[None, :], rows < nodes, columns < width
    pointers = x + rows * x_row + tl.load(sources + columns, column_mask, 0) * x_column
    observed, keys = (
        tl.load(pointers, row_mask & column_mask, 0.0),
        tl.load(node_keys + rows, row_mask, 0),
    )
    uniform = (_generate_bits(keys, sample_keys, columns, column_mask) >> 8).to(tl.float32) * _UNIT
    clamped_mask = (observed == observed) & (uniform < keep)
    bits = _generate_bits(keys, noise_keys, columns, column_mask)
    noise = tl.load(quantiles + (bits >> 20)) + tl.load(quantiles + (bits & (_LEVELS - 1)))
    if added is not None:
        noise = tl.where(tl.load(added + rows, row_mask, 0) != 0, 0.0, noise)
    values = tl.where(clamped_mask, observed, mu + sigma * noise)
    tl.store(
        buffer + lines * COLUMNS + lanes,
        values / tl.load(sqrt_degree + rows, row_mask, 1.0),
        row_mask,
    )
    tl.store(
        clamped_bits + lines,
        tl.sum(clamped_mask.to(clamped_bits.dtype.element_ty) << lanes, 1, True),
        row_mask,
    )


@triton.jit(do_not_specialize=[*_SIZES, "hubs"])
def step_tiles(
    source, target, mean_weight, clamped_bits, multipliers, indptr, indices, weights, order, hubs,
    nodes, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr, UNROLL: tl.constexpr,
):  # fmt: skip
    """Apply one step (see `chebyshev`). `order` lists the longest rows first, to balance lanes.

    Each of the first `hubs` rows has its own program, whose lanes split its edges.
    """
    programs = hubs + tl.cdiv(nodes - hubs, ROWS)
    tile, program = tl.program_id(0) // programs, tl.program_id(0) % programs
    lanes, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    column_mask, is_hub = (
        columns < tl.cdiv(width - tile * COLUMNS, _SECTOR) * _SECTOR,
        program < hubs,
    )
    first = tl.where(is_hub, program, hubs + (program - hubs) * ROWS)
    positions, stride = first + tl.where(is_hub, 0, lanes), tl.where(is_hub, ROWS, 1)
    row_mask = positions < nodes
    rows = tl.load(order + positions, row_mask, 0).to(tl.int64)
    edges = tl.load(indptr + rows, row_mask, 0)
    count, head = tl.load(indptr + rows + 1, row_mask, 0) - edges, tl.load(order + first)
    max_length = tl.load(indptr + head + 1) - tl.load(indptr + head)
    offset = tile.to(tl.int64) * nodes
    source += offset * COLUMNS
    total, processed = tl.zeros((ROWS, COLUMNS), tl.float32), max_length * 0
    while processed < max_length:
        for ahead in tl.static_range(UNROLL):
            edge = processed + ahead * stride + tl.where(is_hub, lanes, 0)
            neighbours = tl.load(indices + edges + edge, edge < count, 0).to(tl.int64)
            values = tl.load(
                source + neighbours * COLUMNS + columns, (edge < count) & column_mask, 0.0
            )
            if weights is not None:
                values *= tl.load(weights + edges + edge, edge < count, 0.0)
            total += values
        processed += UNROLL * stride
    if is_hub:
        total = tl.broadcast_to(tl.sum(total, 0, True), ROWS, COLUMNS)
    row_mask &= lanes < tl.where(is_hub, 1, ROWS)
    offsets = (offset + rows) * COLUMNS + columns
    if weights is None:
        total *= tl.div_rn(mean_weight, tl.maximum(count, 1).to(tl.float32))
    else:
        total *= mean_weight
    total += (1 - mean_weight) * tl.load(
        target + offsets, row_mask & column_mask & (mean_weight != 1), 0.0
    )
    if multipliers is not None:
        total *= tl.load(multipliers + offsets, row_mask & column_mask, 0.0)
    word = tl.load(clamped_bits + offset + rows, row_mask, 0)
    previous = tl.load(source + rows * COLUMNS + columns, (word != 0) & column_mask, 0.0)
    tl.store(
        target + offsets,
        tl.where(_unpack_bits(word, COLUMNS), previous, total),
        row_mask & column_mask,
    )


@triton.jit(do_not_specialize=[*_SIZES, *_X, "out", "out_row", "out_column", "accumulate"])
def finalize_tiles(
    buffer, clamped_bits, x, x_row, x_column, sources, sqrt_degree, out, out_row, out_column,
    accumulate, nodes, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Write H to `out`. Clamped entries are copied exactly from `x`."""
    rows, columns, lines = _locate_patch(nodes, ROWS, COLUMNS)
    row_mask, column_mask = rows < nodes, columns < width
    clamped_mask = _unpack_bits(tl.load(clamped_bits + lines, row_mask, 0), COLUMNS) & column_mask
    pointers = x + rows * x_row + tl.load(sources + columns, column_mask, 0) * x_column
    values = tl.load(buffer + lines * COLUMNS + tl.arange(0, COLUMNS)[None, :], row_mask, 0.0)
    values = tl.where(
        clamped_mask,
        tl.load(pointers, clamped_mask, 0.0),
        values * tl.load(sqrt_degree + rows, row_mask, 0.0),
    )
    out += rows * out_row + columns * out_column
    if accumulate:
        values += tl.load(out, row_mask & column_mask, 0.0)
    tl.store(out, values, row_mask & column_mask)
