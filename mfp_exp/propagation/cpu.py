"""The float32 CPU engine: all steps on one cache-sized column tile, then the next tile."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.layout import PREFETCH_LINES, Layout
from mfp_exp.propagation.cpu_kernels import (
    apply_tile_steps,
    finalize_tile,
    initialize_tile,
    list_clamped_indices,
)
from mfp_exp.propagation.plan import Columns, Diffusion
from mfp_exp.utils import simd
from mfp_exp.utils.cache import get_last_level_cache_bytes
from mfp_exp.utils.threads import get_thread_count, run_on_threads

TILE_WIDTHS = (2, 4, 8, 16, 32)
# From this many edges on, one step takes far longer than synchronizing the threads.
SHARED_TILE_EDGES = 1_000_000
# Below this many edges times steps times columns, waking a second thread costs more than it saves.
MIN_THREADING_WORK = 10_000_000
# A larger tile exceeds the L1 and L2 caches, so its rows are prefetched.
CACHED_TILE_BYTES = 1_000_000
# Clustering the nodes saves time from this many steps times columns on.
MIN_CLUSTERING_WORK = 1200
# A graph below `SHARED_TILE_EDGES` gains less from clustering, and needs this multiple of the work.
SMALL_GRAPH_FACTOR = 5
_NO_INDICES = np.empty(0, np.int64)


def compute_tile_bytes(num_nodes: int, width: int) -> int:
    """Return the size of a tile of `width` columns: two float32 buffers and the bitmasks."""
    return num_nodes * (2 * 4 * width + 8)


def _select_max_width(num_nodes: int) -> int:
    """Return the tile width: one cache line if only that fits the last-level cache, else two."""
    # The second buffer, the edges and other processes use the other half of the cache.
    cache_budget = get_last_level_cache_bytes() // 2
    one_line_bytes = num_nodes * simd.CACHE_LINE_BYTES
    return (
        simd.LINE_FLOATS if one_line_bytes <= cache_budget < 2 * one_line_bytes else TILE_WIDTHS[-1]
    )


def diffuse_on_cpu(
    x: np.ndarray,
    adjacency: Adjacency,
    plan: Diffusion,
    outputs: range,
    out: np.ndarray,
    multipliers: np.ndarray | None,
) -> None:
    """Run `plan` on the float32 array `x` and write to `out`. See `engine.diffuse`."""
    edge_count, max_width = len(adjacency.indices), _select_max_width(len(x))
    thread_limit = (
        get_thread_count()
        if edge_count * (plan.steps + 4) * len(outputs) >= MIN_THREADING_WORK
        else 1
    )
    share_tile = edge_count >= SHARED_TILE_EDGES
    width_multiple = simd.LINE_FLOATS if len(outputs) <= simd.LINE_FLOATS * 3 // 2 else max_width
    aligned_count = len(outputs) - len(outputs) % width_multiple
    if share_tile and 0 < aligned_count < len(outputs):
        # On a large graph a tile's cost is proportional to its width, so the remaining columns get
        # a narrower tile.
        for column_slice in (slice(aligned_count), slice(aligned_count, None)):
            diffuse_on_cpu(
                x, adjacency, plan, outputs[column_slice], out[:, column_slice], multipliers
            )
        return
    worker_count = 1 if share_tile else min(thread_limit, -(-len(outputs) // 8))
    required_width = min(max_width, -(-len(outputs) // worker_count))
    width = next(width for width in TILE_WIDTHS if width >= required_width)
    sqrt_degree = adjacency.compute_sqrt_degree() if plan.symmetric else np.ones(len(x))
    clustering_threshold = MIN_CLUSTERING_WORK * (1 if share_tile else SMALL_GRAPH_FACTOR)
    layout = adjacency.get_layout(clustered=plan.steps * len(outputs) >= clustering_threshold)
    node_arrays = sqrt_degree.astype(np.float32), adjacency.random_keys, adjacency.added_mask
    tiles = [
        _Tile(x, layout, plan, *node_arrays, width, thread_limit if share_tile else 1)
        for _ in range(worker_count)
    ]
    tile_starts = range(0, len(outputs), width)
    passes = plan.list_passes(outputs, x.shape[1])

    def run_tiles(worker: int) -> None:
        # Each worker takes consecutive tiles, so that no two write to the same cache line.
        start, stop = (len(tile_starts) * index // worker_count for index in (worker, worker + 1))
        for first_column in tile_starts[start:stop]:
            for pass_index, columns in enumerate(passes):
                tile_columns = columns.select_range(first_column, width)
                tiles[worker].run(tile_columns, multipliers, out, first_column, pass_index > 0)

    run_on_threads(run_tiles, worker_count)
    if len(passes) > 1:
        out /= len(passes)


class _Tile:
    """The buffers for `width` columns, whose rows are split among `thread_limit` threads."""

    def __init__(
        self,
        x: np.ndarray,
        layout: Layout,
        plan: Diffusion,
        sqrt_degree: np.ndarray,
        keys: np.ndarray,
        added: np.ndarray | None,
        width: int,
        thread_limit: int,
    ) -> None:
        self.x, self.layout, self.plan, self.sqrt_degree = x, layout, plan, sqrt_degree
        self.node_arrays = sqrt_degree, keys, added
        self.buffers = [simd.aligned_zeros(len(x), width) for _ in range(2)]
        self.clamped_bits = np.empty(len(x), np.uint64)
        self.lanes = simd.make_lanes(width)
        self.steps = plan.compute_step_weights()
        prefetch_distance = PREFETCH_LINES // max(1, width // simd.LINE_FLOATS)
        self.prefetch_distance = (
            prefetch_distance if self.buffers[0].nbytes > CACHED_TILE_BYTES else None
        )
        self.thread_limit = thread_limit
        self.node_boundaries = self.row_boundaries = (
            len(x) * np.arange(thread_limit + 1) // thread_limit
        )
        if thread_limit > 1:
            # Rows differ in cost, so use many chunks of decreasing size for load balancing.
            cost = self.layout.indptr + 4 * np.arange(len(x) + 1)
            self.row_boundaries = np.searchsorted(
                cost, cost[-1] * (1 - np.linspace(1, 0, 6 * thread_limit + 1) ** 2)
            )

    def run(
        self,
        columns: Columns,
        multipliers: np.ndarray | None,
        out: np.ndarray,
        first_column: int,
        accumulate: bool,
    ) -> None:
        plan, rank = self.plan, self.layout.rank
        source, target = self.buffers
        noise = np.float32(plan.mu), np.float32(plan.sigma)
        start = partial(
            initialize_tile, source, self.clamped_bits, self.x, columns, rank, *self.node_arrays
        )
        self._run_chunks(
            partial(start, float(np.float32(plan.keep_probability)), *noise), self.node_boundaries
        )
        if not plan.clamp:
            self.clamped_bits[:] = 0
        tile_multipliers = None
        if multipliers is not None:
            tile_multipliers = simd.aligned_zeros(*source.shape)
            tile_multipliers[rank, : len(columns.sources)] = multipliers[:, columns.sources]
        clamped_indices = list_clamped_indices(self.clamped_bits, len(self.lanes))
        clamped_bits, clamped_indices = (
            (self.clamped_bits, _NO_INDICES)
            if clamped_indices is None
            else (self.clamped_bits[:0], clamped_indices)
        )
        step_arguments = (
            clamped_bits,
            clamped_indices,
            self.layout,
            self.layout.weights,
            tile_multipliers,
            self.prefetch_distance,
            self.lanes,
        )
        # Threads that share a tile must synchronize after every step. A single thread need not.
        for steps in self.steps[None] if self.thread_limit == 1 else self.steps[:, None]:
            self._run_chunks(
                partial(apply_tile_steps, source, target, *step_arguments, steps),
                self.row_boundaries,
            )
            if len(steps) % 2:
                source, target = target, source
        finish = partial(
            finalize_tile,
            source,
            self.clamped_bits,
            self.x,
            columns.sources,
            rank,
            self.sqrt_degree,
        )
        self._run_chunks(partial(finish, out, first_column, accumulate), self.node_boundaries)

    def _run_chunks(self, kernel: Callable[[int, int], None], boundaries: np.ndarray) -> None:
        chunks = iter(list(itertools.pairwise(boundaries)))

        def process_chunks(_thread: int) -> None:
            for start, stop in chunks:
                kernel(start, stop)

        run_on_threads(process_chunks, self.thread_limit)
